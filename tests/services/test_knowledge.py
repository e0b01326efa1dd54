import pytest

from worker import UserError
from worker.cli import knowledge
from worker.cli.options import MODEL_DIR
from worker.services.embedder import Embedder
from worker.services.knowledge.base import Shelf, nearest
from worker.services.knowledge.documents import passages


def test_a_heading_keeps_its_own_hash_and_fenced_code_has_none(tmp_path):
    (path := tmp_path / "a.md").write_text("# C#\n~~~\n# note\n~~~\n## Fees ##\nNone.")
    assert passages(path) == ["C#: ~~~ # note ~~~", "C# > Fees: None."]


def test_adding_a_file_again_embeds_only_what_has_changed(tmp_path, monkeypatch):
    (path := tmp_path / "a.md").write_text("# Fees\nIt is free.\n# Hours\nWe open at nine.")
    knowledge.add("base", [path], tmp_path, MODEL_DIR)
    embedded, embed = [], Embedder.embed
    monkeypatch.setattr(Embedder, "embed", lambda self, text: embedded.append(text) or embed(self, text))
    path.write_text(path.read_text().replace("nine", "ten"))
    knowledge.add("base", [path], tmp_path, MODEL_DIR)
    assert embedded == ["Hours: We open at ten."]
    found = nearest(Embedder(MODEL_DIR), [Shelf(tmp_path).base("base")], "What does it cost?", 5)
    assert found == ["Fees: It is free.", "Hours: We open at ten."]


def test_a_folder_that_is_not_there_is_not_taken_for_a_file_of_the_wrong_kind(tmp_path):
    with pytest.raises(UserError, match="There is no file or folder"):
        knowledge.add("base", [tmp_path / "docs"], tmp_path, MODEL_DIR)
