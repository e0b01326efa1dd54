"""`dialgraph knowledge`."""

from pathlib import Path
from typing import Annotated

import typer

from worker import UserError
from worker.cli import options as o

app = typer.Typer(help="Keep the documents that LLM nodes answer from.", no_args_is_help=True)


@app.command()
def add(
    vector_id: str,
    files: Annotated[list[Path], typer.Argument(help="Text, Markdown or PDF files, or folders of them.")],
    data_dir: o.DataDir = o.DATA_DIR,
    model_dir: o.ModelDir = o.MODEL_DIR,
) -> None:
    """Index files. One that is added again replaces its old passages."""
    from multiprocessing.pool import ThreadPool

    from rich.console import Console
    from rich.progress import track

    from worker.server.tokens import prepare_data_dir
    from worker.services.embedder import Embedder
    from worker.services.knowledge.base import Shelf
    from worker.services.knowledge.documents import SUFFIXES, passages

    def inside(folder: Path) -> list[Path]:
        if not (
            found := [
                f for f in sorted(folder.rglob("[!.]*")) if f.suffix.lower() in SUFFIXES and f.is_file()
            ]
        ):
            raise UserError(f"There is no {', '.join(SUFFIXES)} file in {folder}.")
        return found

    # All are read first, so that a bad one leaves the base as it was.
    read = {file: passages(file) for path in files for file in (inside(path) if path.is_dir() else [path])}
    prepare_data_dir(data_dir)
    shelf, embedder, console = Shelf(data_dir), Embedder(model_dir), Console(stderr=True)
    for file, texts in read.items():
        vectors = shelf.vectors(vector_id, source := str(file.resolve()))
        new = list(set(texts) - vectors.keys())
        with ThreadPool() as pool:
            made = pool.imap(embedder.embed, new)
            shown = track(
                made, "Indexing", len(new), console=console, transient=True, disable=not console.is_terminal
            )
            vectors.update(zip(new, shown, strict=True))
        before = shelf.put(vector_id, source, [(text, vectors[text]) for text in texts])
        print(f"{file}: {len(texts)} passages" + (f", in place of {before}" if before else ""))


@app.command()
def remove(vector_id: str, files: list[Path], data_dir: o.DataDir = o.DATA_DIR) -> None:
    """Take files' passages out. The files need not exist any more."""
    from worker.services.knowledge.base import Shelf

    held = {(id, source) for id, source, _ in Shelf(data_dir).sources()}
    if absent := [file for file in files if (vector_id, str(file.resolve())) not in held]:
        raise UserError(f"{absent[0]} is not in {vector_id!r}. See `dialgraph knowledge list`.")
    for file in files:
        print(f"{file}: {Shelf(data_dir).put(vector_id, str(file.resolve()), [])} passages removed")


@app.command("list")
def list_sources(data_dir: o.DataDir = o.DATA_DIR) -> None:
    """Show each knowledge base's files."""
    from worker.cli.timeline import show_table
    from worker.services.knowledge.base import Shelf

    show_table(
        [["Vector id", "File", "Passages"], *(list(map(str, row)) for row in Shelf(data_dir).sources())]
    )


@app.command()
def search(
    vector_id: str,
    question: str,
    top_k: Annotated[int, typer.Option(min=1, max=100)] = 3,
    data_dir: o.DataDir = o.DATA_DIR,
    model_dir: o.ModelDir = o.MODEL_DIR,
) -> None:
    """Show the passages that a model would be given, best first."""
    from worker.cli.timeline import printable
    from worker.services.embedder import Embedder
    from worker.services.knowledge.base import Shelf, nearest

    base = Shelf(data_dir).base(vector_id)
    print(*map(printable, nearest(Embedder(model_dir), [base], question, top_k)), sep="\n\n")
