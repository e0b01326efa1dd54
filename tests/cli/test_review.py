"""From a complaint to a regression test, as ops would go."""

import csv
import json
import time
from xml.etree import ElementTree

import numpy as np
import pytest
import soundfile
from websockets.sync.client import connect

from tests.graphs import always, graph, key, router, static, when
from tests.sounds import frames, tones
from worker.audio import codec
from worker.audio.files import write_wav
from worker.callers.peers.twilio import Twilio
from worker.cli.options import EXAMPLES
from worker.server.switchboard import stream_url

PIN = {"variable": "pin", "secret": True, "max_digits": 6}


def menu(two="bye"):
    return graph(
        static("menu", key(1, "pin"), key(2, two), say="Hello and welcome."),
        static("pin", key("collected", "check"), say="PIN?", collect_digits=PIN),
        router("check", when("tier", "eq", "gold", "bye"), when("pin", "eq", "738495", "bye"), always("pin")),
        static("bye", say="Bye."),
    )


@pytest.fixture
def worker(serve, write):
    process = serve(write(menu()), "--record-audio", DIALGRAPH_STREAM_TOKEN="stream-secret")
    process.stream = stream_url(process.url, "twilio", "agent")
    return process


@pytest.fixture
def call(dialgraph, worker, tmp_path):
    def call(*flags):
        return dialgraph("call", worker.stream, "--stream-token=stream-secret", *flags).stdout.split()[1]

    return call


def stop(worker):
    worker.terminate()
    assert worker.wait(10) == 0


def test_find_see_hear_replay_keep_and_delete(dialgraph, worker, call, write, tmp_path):
    secret = call("--keys=1,738495", "--var=user_number=+15550100", "--var=tier=basic")
    plain = call("--keys=2")
    stop(worker)
    assert [row["run_id"] for row in json.loads(dialgraph("calls", "--since=1h", "--json").stdout)] == [
        plain,
        secret,
    ]
    assert plain not in (listed := dialgraph("calls", "--node=pin").stdout) and secret in listed
    shown = dialgraph("calls", "show", secret).stdout
    assert "after menu ended" in shown and "needs tier eq 'gold', but tier is 'basic'" in shown
    assert json.loads(dialgraph("calls", "funnel", "--json").stdout)["agent"]["reached"]["pin"] == 1

    for name in ("all.csv", "all.json", "all.jsonl"):
        dialgraph("calls", "export", "-o", name)
        assert (tmp_path / name).stat().st_mode & 0o777 == 0o600
    with (tmp_path / "all.csv").open(encoding="utf-8-sig") as file:
        assert [row["node_path"] for row in csv.DictReader(file)] == [
            "menu -> pin -> check -> bye",
            "menu -> bye",
        ]
    dialgraph("calls", "export", plain, "-o", "call.wav")
    audio, _ = soundfile.read(tmp_path / "call.wav")
    seconds = json.loads((tmp_path / "all.json").read_text())[1]["timings"]["duration_seconds"]
    assert len(audio) / 8000 == pytest.approx(seconds, abs=0.3)
    assert np.abs(audio[:, 0]).max() == 0 < np.abs(audio[:, 1]).max()

    assert (
        dialgraph("replay", "all.jsonl", "--data-dir=elsewhere").stdout == "2 of 2 calls replayed exactly.\n"
    )
    changed = dialgraph("replay", "--graph", write(menu(two="pin"), "new.json"), "--json")
    (group,) = json.loads(changed.stdout)["groups"]
    assert (changed.returncode, group["why"], group["run_ids"]) == (
        1,
        "after menu: went to bye, now goes to pin",
        [plain],
    )

    for run_id in (secret, plain):
        assert (
            dialgraph(
                "calls", "scenario", run_id, "--graph=agent.json", "-o", f"{run_id}.test.yaml"
            ).returncode
            == 0
        )
    assert "4 of 4 nodes, 4 of 6 edges" in dialgraph("test", ".").stdout
    assert dialgraph("test", ".", "--graph=new.json", "--junit=out/junit.xml").returncode == 1
    cases = ElementTree.parse(tmp_path / "out/junit.xml").iter("testcase")
    assert [case.get("name") for case in cases if case.find("failure") is not None] == [f"call {plain}"]

    made = [
        path for path in tmp_path.rglob("*") if path.is_file() and path.name not in ("agent.json", "new.json")
    ]
    assert not [path for path in made for text in (b"738495", b"stream-secret") if text in path.read_bytes()]
    assert dialgraph("calls", "delete").returncode == 1
    assert dialgraph("calls", "delete", "--number=+1 555 0100").stdout == "Deleted 1 call.\n"
    assert "no call with that run_id" in dialgraph("replay", secret).stderr

    data = (tmp_path / "all.jsonl").read_bytes()
    for damaged, cause in (
        (data[: data.index(b"KeyPressed")], "cut short"),
        (data.replace(b'ing":1', b'ing":7'), "format 7"),
    ):
        (tmp_path / "damaged.jsonl").write_bytes(damaged)
        done = dialgraph("calls", "show", "damaged.jsonl")
        assert (done.returncode, cause in done.stderr, "pin -> check" in done.stdout) == (1, True, True)
        assert dialgraph("replay", "damaged.jsonl").returncode == 1


def test_after_a_kill_all_but_the_last_second_is_there(dialgraph, worker):
    peer = Twilio("CA\x1b[2J")
    with connect(worker.stream, proxy=None) as socket:
        for message in [*peer.opening({"token": "stream-secret"}), peer.key("1")]:
            socket.send(message, text=True)
        socket.recv(10)
        time.sleep(1)
        worker.kill()
        worker.wait()
    listed = dialgraph("calls").stdout
    assert "worker_lost  pin" in listed and "CA\\x1b[2J" in listed
    assert dialgraph("replay").returncode == 0


def test_a_recording_a_wav_and_a_capture_go_to_a_running_worker(dialgraph, worker, call, tmp_path):
    def send(source):
        return dialgraph("replay", source, "--to", worker.stream, "--stream-token=stream-secret")

    peer, beep = Twilio(), codec.SILENCE * 4000 + tones(0.25, 400)
    ours = b'{"event":"media","streamSid":"x","media":{"payload":"AAAA"}}'
    messages = [
        *peer.opening({"token": "old"}),
        ours,
        *map(peer.media, frames(beep)),
        peer.key("2"),
        peer.stop(),
    ]
    (tmp_path / "capture.jsonl").write_bytes(b"\n".join(messages))
    first = send("capture.jsonl").stdout
    assert "Node path: menu -> bye (completed)" in first
    again = send(first.split()[1])
    assert (again.returncode, "menu -> bye" in again.stdout) == (0, True)
    write_wav(tmp_path / "caller.wav", beep)
    assert "Node path: menu (caller_hung_up)" in send("caller.wav").stdout
    dialgraph("calls", "export", again.stdout.split()[1], "-o", "again.wav")
    loud = np.flatnonzero(np.abs(soundfile.read(tmp_path / "again.wav")[0][:, 0]) > 0.05) / 8000
    assert (loud[0], loud[-1] - loud[0]) == (pytest.approx(0.5, abs=0.2), pytest.approx(0.25, abs=0.1))

    dialgraph("calls", "export", first.split()[1], "-o", "one.jsonl")
    flags = "--script=one.jsonl", "--calls=3", "--seconds=2", "--json", "--stream-token=stream-secret"
    assert json.loads(dialgraph("load", worker.stream, *flags).stdout)["samples"]["key_to_audio"] >= 3


def test_the_examples_scenarios_cover_them_in_full(dialgraph):
    done = dialgraph("test", EXAMPLES)
    assert (done.returncode, "never" in done.stdout) == (0, False)
    assert all(f"{graph.name} coverage" in done.stdout for graph in EXAMPLES.glob("*.json"))
