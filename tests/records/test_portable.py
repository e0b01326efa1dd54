import json
from pathlib import Path

import pytest

from tests.graphs import key, static
from tests.recorded import RecordedPhone
from worker import UserError
from worker.records import exports, portable
from worker.records.recording import Sound
from worker.records.rerun import rerun

RECORDING = RecordedPhone(static("menu", key(1, "bye"), say="नमस्ते.")).listen().press("1").finish().recording
RECORDING.sounds = [Sound("agent", 0.5, b"abc")]
DATA = b"".join(portable.lines(RECORDING))


@pytest.fixture
def read(tmp_path):
    def read(data):
        (path := tmp_path / "call.jsonl").write_bytes(data)
        return list(portable.read(path))

    return read


def test_recordings_come_back_whole_even_after_a_tool_has_rewritten_the_file(read):
    assert read(DATA * 2) == [RECORDING] * 2
    rewritten = "\ufeff" + "".join(
        f"{json.dumps(json.loads(line), sort_keys=True)}\r\n\r\n" for line in DATA.splitlines()
    )
    for recording in read(rewritten.encode() + DATA):
        assert (recording.problem, rerun(recording).difference) == ("", "")


def test_a_recording_in_format_1_still_replays():
    """The file must never change. It stands for those that users have kept."""
    (recording,) = portable.read(Path(__file__).with_name("format_1.jsonl"))
    run = rerun(recording)
    assert (recording.problem, run.difference) == ("", "")
    assert run.session.journal.node_path == ["ask", "pin", "check", "bye"]


def test_a_file_cut_anywhere_says_so_and_keeps_what_is_intact(read):
    header, result, graph, *_ = map(len, DATA.splitlines(keepends=True))
    for size in range(1, len(DATA) - 1, 7):
        if size < header - 1:
            with pytest.raises(UserError, match="header"):
                read(DATA[:size])
            continue
        (cut,) = read(DATA[:size])
        assert "cut short" in cut.problem
        assert cut.entries == RECORDING.entries[: len(cut.entries)]
        assert cut.result == (RECORDING.result if size >= header + result - 1 else None)
        assert size < header + result + graph or rerun(cut).difference == ""


def test_a_newer_format_or_a_lost_line_is_named(read):
    (newer,) = read(DATA.replace(b'recording":1', b'recording":2').replace(b"KeyPressed", b"Swiped"))
    assert ("format 2" in newer.problem, newer.result) == (True, RECORDING.result)
    lines = DATA.splitlines(keepends=True)
    assert "missing" in read(b"".join(lines[:5] + lines[6:]))[0].problem


def test_the_first_difference_is_named(read):
    (edited,) = read(DATA.replace(b'"to_node_id":"bye"', b'"to_node_id":"menu"'))
    difference = rerun(edited).difference
    assert difference.startswith('at 0.400 s, after {"type":"KeyPressed","key":"1"}')
    assert "This is node bye" in difference


def test_a_cell_stays_text_in_a_spreadsheet():
    recording = RecordedPhone(static("=A1"), variables={"user_number": "+15550100"}).finish().recording
    row = b"".join(exports.as_csv([recording])).decode().splitlines()[1].split(",")
    assert {"'=A1", "'+15550100"} <= set(row)


def test_a_call_that_hit_a_bug_hits_it_again_until_it_is_mended(monkeypatch):
    phone = RecordedPhone(static("menu", key(1, "bye")))
    with monkeypatch.context() as planted:
        planted.setattr("worker.call.keypad.Keypad.press", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            phone.press("1")
        phone.session.abort("internal_error")
        run = rerun(phone.recording)
        assert (run.difference, type(run.error)) == ("", ZeroDivisionError)
    assert "it was 'a bug'" in rerun(phone.recording).difference


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        (b'"type":"Say"', b'"type":"\xff"'),
        (b'"type":"Say"', b'"type":' + b"[" * 900 + b"]" * 900),
        (b'"type":"Connected"', b'"type":"Tick"'),
        (b'"at":0.5,"audio"', b'"at":1e6,"audio"'),
        (b'"at":0.5,"audio"', b'"at":-1e308,"audio"'),
    ],
    ids=["not text", "too deep", "never connects", "days of silence", "before time"],
)
def test_what_no_call_could_have_logged_is_named_as_damage(read, good, bad):
    (recording,) = read(DATA.replace(good, bad))
    assert "damaged" in recording.problem
    assert (rerun(recording).difference, exports.summary(recording)["node_path"]) == ("", ["menu", "bye"])


def test_a_result_that_could_not_be_shown_is_left_out(read):
    (recording,) = read(DATA.replace(b'"transferred_to": null', b'"transferred_to": {}'))
    assert (recording.problem, recording.result) == ("the file is damaged at line 2", None)
