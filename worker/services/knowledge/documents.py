"""From a text, Markdown or PDF file to passages that each make sense alone."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path

import pypdf

from worker import UserError
from worker.graph.messages import SENTENCE_BREAK

SUFFIXES = (".txt", ".md", ".markdown", ".pdf")
MAX_BYTES = 100_000_000
# About 130 tokens. Ten of them are still a prompt that a model starts on quickly.
PASSAGE_CHARACTERS, HEADING_CHARACTERS = 600, 150


def passages(path: Path) -> list[str]:
    if not path.exists():
        raise UserError(f"There is no file or folder {path}.")
    if path.suffix.lower() not in SUFFIXES:
        raise UserError(f"{path} is not a {', '.join(SUFFIXES)} file. Save it as one.")
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is over the limit of {MAX_BYTES:,} bytes. Split it.")
    text = _from_pdf(path) if path.suffix.lower() == ".pdf" else _from_text(path)
    sections = _sections(text) if path.suffix.lower() in (".md", ".markdown") else [("", text)]
    if not (
        found := [f"{title}: {part}" if title else part for title, body in sections for part in _parts(body)]
    ):
        fix = " If it is a scan, put it through OCR first." if path.suffix.lower() == ".pdf" else ""
        raise UserError(f"{path} has no text.{fix}")
    return found


def _from_text(path: Path) -> str:
    try:
        if "\0" not in (text := path.read_text("utf-8-sig")):
            return text
    except UnicodeError:
        pass
    raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.")


def _from_pdf(path: Path) -> str:
    logging.getLogger("pypdf").setLevel(logging.ERROR)
    try:
        pages = [page.extract_text() for page in pypdf.PdfReader(path).pages]
    except Exception as error:  # A damaged file can fail anywhere inside the library.
        raise UserError(f"Cannot read {path} as a PDF: {error}.") from error
    return "\n\n".join(pages).encode(errors="replace").decode()


def _sections(markdown: str) -> Iterator[tuple[str, str]]:
    """Each with the headings that it stands under."""
    headings: dict[int, str] = {}
    lines: list[str] = []
    is_code = False
    for line in [*markdown.splitlines(), None]:
        is_code ^= bool(line and line.lstrip().startswith(("```", "~~~")))
        if line is not None and (is_code or not (match := re.match(r"(#{1,6})\s+(.*)", line))):
            lines.append(line)
            continue
        yield " > ".join(headings.values())[-HEADING_CHARACTERS:], "\n".join(lines)
        if line is not None and match:
            headings = {level: text for level, text in headings.items() if level < len(match[1])}
            headings[len(match[1])], lines = re.sub(r" #+$", "", match[2].strip()), []


def _parts(text: str) -> Iterator[str]:
    """Whole paragraphs where they fit, and otherwise whole sentences."""
    part = ""
    for paragraph in (" ".join(lines.split()) for lines in re.split(r"\n[^\S\n]*\n", text)):
        sentences = [paragraph] if len(paragraph) <= PASSAGE_CHARACTERS else SENTENCE_BREAK.split(paragraph)
        for piece in (piece for sentence in sentences for piece in _cut(sentence)):
            if part and len(part) + len(piece) >= PASSAGE_CHARACTERS:
                yield part
                part = ""
            part = f"{part} {piece}".lstrip()
    if part:
        yield part


def _cut(sentence: str) -> list[str]:
    return re.findall(rf"\S.{{0,{PASSAGE_CHARACTERS - 1}}}(?= |$)|\S{{1,{PASSAGE_CHARACTERS}}}", sentence)
