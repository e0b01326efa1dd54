import pytest

from worker import UserError
from worker.audio import codec
from worker.callers.earpiece import Earpiece
from worker.cli.call import credentials
from worker.simulate import script
from worker.simulate.script import Action


def test_marks_return_at_playout_time():
    earpiece = Earpiece(record=False)
    for name in "ab":
        earpiece.play(bytes(8000), now=1)
        earpiece.mark(name)
    assert [earpiece.due_marks(now) for now in (1.99, 2, 2.99, 3)] == [[], ["a"], [], ["b"]]


def test_cleared_audio_is_not_heard_and_its_marks_return_at_once():
    earpiece = Earpiece(record=True)
    earpiece.play(b"a" * 80_000, now=1)
    earpiece.mark("a")
    earpiece.clear(now=1.5)
    earpiece.play(b"b" * 800, now=2)
    assert earpiece.due_marks(1.5) == ["a"]
    assert earpiece.heard == codec.SILENCE * 8000 + b"a" * 4000 + codec.SILENCE * 4000 + b"b" * 800


def test_scripts_keep_leading_zeros(tmp_path):
    (path := tmp_path / "s.yaml").write_text(
        "- listen\n- press: 007#\n- wait: 1.5\n- press: 010\n", "utf-8-sig"
    )
    assert script.load(path)[0].steps == [
        Action("listen"),
        Action("press", "007#"),
        Action("wait", "", 1.5),
        Action("press", "010"),
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("- press: #", "quotes"),
        ("- press: *", "quotes"),
        ("- press: 1234 #", "quotes"),
        ("- listen\n- wait: soon", "step 2"),
        ("press: 1", "a list"),
        ("- wait: 0\n- repeat", "nothing to do"),
        ("- play: absent.wav", "step 1"),
    ],
)
def test_a_bad_script_names_its_cause(tmp_path, text, cause):
    (path := tmp_path / "s.yaml").write_text(text)
    with pytest.raises(UserError, match=cause):
        script.load(path)


def test_the_generated_token_is_offered_to_this_machine_alone(tmp_path):
    (tmp_path / "stream_token").write_text("mine")
    assert credentials("ws://localhost:1/s", "", tmp_path) == {"token": "mine"}
    assert credentials("wss://x.example/s", "", tmp_path) == {}
