"""The secrets that the worker makes for itself when none are given."""

import secrets
from contextlib import suppress
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from worker import UserError
from worker.atomic import draft

Kind = Literal["api", "stream", "webhook"]


def prepare_data_dir(folder: Path) -> None:
    if not folder.is_dir():
        folder.mkdir(0o700, parents=True, exist_ok=True)
        (folder / ".gitignore").write_text("*\n")


def token_path(data_dir: Path, kind: Kind) -> Path:
    return data_dir / f"{kind}_token"


def read_token(data_dir: Path, kind: Kind) -> str:
    path = token_path(data_dir, kind)
    if not (token := path.read_text("utf-8-sig").strip()):
        raise UserError(f"{path} is empty. Delete it, and the worker will make a new token.")
    return token


def local_token(url: str, data_dir: Path, kind: Kind) -> str:
    """A generated token is for this machine's worker, and is not to be handed to any other host."""
    is_local = urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1", "0.0.0.0", "::")
    return read_token(data_dir, kind) if is_local and token_path(data_dir, kind).exists() else ""


def ensure_token(data_dir: Path, kind: Kind) -> str:
    path = token_path(data_dir, kind)
    if not path.exists():
        # Linking fails if another worker got there first, and then both use that one's token.
        with draft(path, [secrets.token_hex(24).encode()], 0o600) as finished, suppress(FileExistsError):
            path.hardlink_to(finished)
    return read_token(data_dir, kind)
