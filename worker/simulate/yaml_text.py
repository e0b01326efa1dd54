"""YAML in which every value stays the text that was typed, so 007 keeps its zeros and no stays a word."""

import json
import re
from pathlib import Path
from typing import Any

import yaml

from worker import UserError

MAX_BYTES = 1_000_000
MAX_DEPTH = 32
_JSON_SCALAR = re.compile(r"true|false|null|-?(0|[1-9]\d{0,17})(\.\d{1,17})?")
_USUAL_FIX = 'Keys that begin with * or # need "quotes".'
_FIXES = {
    b"```": "Remove the ``` lines around it.",
    b"\n\t": "Indent with spaces, not tabs.",
    ":\N{NO-BREAK SPACE}".encode(): "Retype the no-break space after a colon as a plain one.",
}


class _Bare(str):
    """It had no quotes."""


class _Loader(yaml.BaseLoader):
    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):
            raise yaml.MarkedYAMLError(None, None, "found an alias", self.get_mark())
        return super().compose_node(parent, index)

    def fetch_flow_collection_start(self, token: Any) -> None:
        if self.flow_level > MAX_DEPTH:  # The scanner slows down with each level.
            raise RecursionError
        super().fetch_flow_collection_start(token)

    def construct_scalar(self, node: Any) -> str:
        return str(node.value) if node.style else _Bare(node.value)

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        if len(mapping := super().construct_mapping(node, deep)) < len(node.value):
            raise yaml.MarkedYAMLError(None, None, "found a name twice; is a - missing?", node.start_mark)
        return mapping


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_sequence(self, tag: str, sequence: Any, flow_style: bool | None = None) -> Any:
        return super().represent_sequence(tag, sequence, all(isinstance(item, str) for item in sequence))


def load_all(data: bytes, path: Path) -> list[Any]:
    if len(data) > MAX_BYTES:
        raise UserError(f"{path} is over the limit of {MAX_BYTES:,} bytes.")
    if re.search(rb"(?m)press:[ \d*#]{0,200} #[\d*#]*\s*$", data):
        raise UserError(f'{path}: YAML takes a # after a space as a comment. Put those keys in "quotes".')
    try:
        return [document for document in yaml.load_all(data, _Loader) if document]
    except RecursionError:
        raise UserError(f"{path} nests too deeply.") from None
    except yaml.YAMLError as error:
        fix = next((fix for mark, fix in _FIXES.items() if mark in data), _USUAL_FIX)
        raise UserError(f"{path} is not YAML. {fix}\n{error}") from error


def typed(value: Any) -> Any:
    """With numbers, true, false and null as JSON has them, where that changes no character."""
    if isinstance(value, dict):
        return {str(name): typed(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(typed, value))
    is_json = (
        isinstance(value, _Bare) and _JSON_SCALAR.fullmatch(value) and json.dumps(json.loads(value)) == value
    )
    return json.loads(value) if is_json else str(value)


def dump(document: Any) -> str:
    options: dict[str, Any] = {"sort_keys": False, "allow_unicode": True, "width": 100}
    return str(yaml.dump(document, Dumper=_Dumper, **options))
