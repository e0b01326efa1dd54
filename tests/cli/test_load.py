import json
import os
import resource
import subprocess
import threading

import pytest
from websockets.sync.server import serve as serve_websockets

from tests.cli.conftest import COMMAND, ENVIRONMENT
from tests.graphs import graph, key, static
from worker.server.switchboard import stream_url

MENU = graph(
    static("menu", key(1, "menu"), key(2, "bye"), say="Hi.", repeat_after_silence_seconds=0.6),
    static("bye", say="Bye."),
)


@pytest.fixture
def script(tmp_path):
    (tmp_path / "keys.yaml").write_text("- wait: 0.2-0.4\n- press: 1\n- repeat\n")
    (tmp_path / "quiet.yaml").write_text("- silence: 0.6\n- press: 2\n")
    return "--script=keys.yaml"


def test_wanderers_in_two_processes_give_a_full_report(dialgraph, serve, write, tmp_path):
    url = stream_url(serve(write(MENU)).url, "twilio", "agent")
    flags = [
        "--calls=20",
        "--seconds=4",
        "--processes=2",
        "--jitter=60",
        "--hang-ups=0.2",
        "--html=report.html",
    ]
    done = dialgraph("load", url, "--graph=agent.json", *flags)
    assert all(
        row in done.stdout for row in ("Key to audio", "ms a call-second", "Voice detection lag", "0 refused")
    )
    assert "Key to audio" in (tmp_path / "report.html").read_text()
    assert "menu -> bye" in (tmp_path / "log").read_text()


def test_a_mix_of_scripts_at_an_arrival_rate_and_a_limit_that_breaks(dialgraph, serve, write, script):
    url = stream_url(serve(write(MENU)).url, "twilio", "agent")
    done = dialgraph(
        "load",
        url,
        f"{script}:2",
        "--script=quiet.yaml",
        "--rate=8",
        "--seconds=4",
        "--limit=key_to_audio_p50=0",
        "--json",
    )
    report = json.loads(done.stdout)
    assert done.returncode == (3 if report["generator_fell_behind"] else 1)
    assert [line.split()[0] for line in report["broken_limits"]] == ["key_to_audio_p50"]
    assert all(report["samples"][kind] for kind in ("first_audio", "key_to_audio", "silence_error"))


def test_capacity_stops_at_max_calls(dialgraph, serve, write, script):
    url = stream_url(serve(write(MENU), "--max-calls=3").url, "twilio", "agent")
    lenient = [f"--limit={name}=900" for name in ("key_to_audio_p99", "vad_lag_p99")]
    report = json.loads(
        dialgraph(
            "load", url, script, "--find-capacity", "--calls=2", "--seconds=2", "--json", *lenient
        ).stdout
    )
    assert [(trial["plan"]["calls"], trial["figures"]["refused"] > 0) for trial in report["trials"]] == [
        (2, False),
        (4, True),
        (3, False),
    ]
    assert report["capacity"] == 3


def test_another_server_that_greets_with_a_hole_and_then_ignores_keys(dialgraph, script):
    def answer(socket):
        sid = [json.loads(socket.recv()) for _ in range(2)][1]["streamSid"]
        for number, _ in enumerate(socket):
            if number in (0, 8):
                socket.send(
                    json.dumps({"event": "media", "streamSid": sid, "media": {"payload": "////" * 54}})
                )
            elif number == 60:
                socket.close(1011, "out of memory")

    with serve_websockets(answer, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever).start()
        url = f"ws://127.0.0.1:{server.socket.getsockname()[1]}/any"
        done = dialgraph("load", url, script, "--calls=2", "--seconds=2", f"--pid={os.getpid()}", "--json")
    report = json.loads(done.stdout)
    assert (report["passed"], list(report["failures"])) == (False, ["The call was dropped: out of memory"])
    assert all(report["figures"][name] for name in ("gaps", "unanswered", "memory_mb"))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "--graph"),
        (["--script=keys.yaml", "--limit=p99=3"], "key_to_audio_p99"),
        (["--script=keys.yaml:0"], "weight"),
    ],
)
def test_bad_options_name_their_cause(dialgraph, script, closed_port, flags, cause):
    done = dialgraph("load", f"ws://127.0.0.1:{closed_port}/", *flags)
    assert (done.returncode, cause in done.stderr) == (1, True)


def test_a_worker_that_cannot_raise_its_file_limit_says_what_to_set(write, tmp_path):
    def lower():
        resource.setrlimit(resource.RLIMIT_NOFILE, (300, 300))

    options = {
        "cwd": tmp_path,
        "env": ENVIRONMENT,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.PIPE,
        "text": True,
    }
    with subprocess.Popen(
        [*COMMAND, "serve", write(MENU), "--port=0"], preexec_fn=lower, **options
    ) as server:
        server.stdout.readline()
        server.terminate()
        assert "room for only 200 calls. Set ulimit -n" in server.stderr.read()
