import json

import httpx
import numpy as np
import pytest
import soundfile

from tests.graphs import event, graph, key, llm, static
from worker.cli.options import EXAMPLES
from worker.server.switchboard import stream_url

BANK = EXAMPLES / "bank_menu.json"
MENU = graph(static("menu", key(1, "bye"), say="Press one."), static("bye", say="Bye, {name}."))


def test_demo(dialgraph, tmp_path):
    done = dialgraph("demo", "--save", "call.wav")
    assert done.returncode == 0
    assert "Node path: menu -> account -> balance -> goodbye" in done.stdout
    assert "silence, so the node repeats" in done.stdout
    assert soundfile.info(tmp_path / "call.wav").duration > 15


def test_validate_prints_findings_and_sets_the_exit_code(dialgraph, write):
    bad = write({"current_node_id": "a", "nodes": [static("a", key(1, "b"))]})
    assert dialgraph("validate", BANK).returncode == 0
    done = dialgraph("validate", bad, BANK, "absent.json")
    assert done.returncode == 1
    assert "agent.json: error: node 'a', edge 0: There is no node 'b'" in done.stdout
    assert "Cannot read absent.json" in done.stdout
    report = json.loads(dialgraph("validate", bad, "--json").stdout)
    assert (report["valid"], list(report["errors"][0])) == (
        False,
        ["code", "message", "node_id", "edge_index"],
    )


def test_chat_follows_keys_and_silence(dialgraph):
    done = dialgraph("chat", BANK, "--json", "--var", "balance=7", input="/silence\n/key 1\r\n\n/key 0042#\n")
    result = json.loads(done.stdout)
    assert (result["node_path"], result["end_reason"]) == (["menu", "account", "balance"], "caller_hung_up")
    assert result["node_extracted_data"] == {"card": "0042"}
    assert "$7.00" in result["transcript"][-1]["text"]


def test_chat_survives_a_terminal_that_lacks_a_letter(dialgraph, write):
    assert (
        "Caf\\xe9"
        in dialgraph("chat", write(graph(static("a", say="Café"))), PYTHONIOENCODING="ascii").stdout
    )


def test_chat_delivers_events(dialgraph, write):
    name = write(graph(static("hold", event("paid", "bye")), static("bye", say="Got [bold]{n}[/bold].")))
    assert "Got [bold]20[/bold]." in dialgraph("chat", name, input='/event paid {"n": 20}\n').stdout


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("/key x", "takes digits"),
        ("/press 1", "no command '/press'"),
        ("/event", "takes a name"),
        ("/event a {", "not JSON"),
        ('/event a {"n": NaN}', "not JSON"),
        ('/event a {"n": "\\ud800"}', "not JSON"),
        ('/event a {"n": ' + "[" * 990 + "]" * 990 + "}", "not JSON"),
    ],
    ids=lambda text: text[:20],
)
def test_chat_stops_a_script_at_a_bad_line(dialgraph, line, cause):
    done = dialgraph("chat", BANK, "--json", input=line)
    assert (done.returncode, done.stdout, cause in done.stderr) == (1, "", True)


def test_render_fills_the_cache_once_and_with_nothing_personal(dialgraph, write, tmp_path):
    assert "3 of them newly" in dialgraph("render", write(MENU)).stderr
    assert "0 of them newly" in dialgraph("render", "agent.json").stderr
    assert len(list((tmp_path / "audio_cache").iterdir())) == 3


def test_serve_and_call_with_generated_tokens(dialgraph, serve, write, tmp_path):
    soundfile.write(tmp_path / "jingle.wav", 0.5 * np.sin(np.arange(22050) * 2 * np.pi * 440 / 44100), 44100)
    write(graph(static("menu", key(1, "bye"), audio_file="jingle.wav"), MENU["nodes"][1]))
    server = serve(".", DIALGRAPH_PUBLIC_URL="https://x.example/")
    url = stream_url(server.url, "twilio", "agent")
    done = dialgraph("call", url, "--keys", "1", "--var", "name=Red", "--save", "heard.wav")
    assert (done.returncode, "the agent hung up" in done.stdout) == (0, True)
    heard, _ = soundfile.read(tmp_path / "heard.wav")
    assert np.abs(np.fft.rfft(heard[:4000], 8000)).argmax() == 440

    tokens = {kind: (tmp_path / f".dialgraph/{kind}_token").read_text() for kind in ("api", "stream")}
    headers = {"Authorization": f"Bearer {tokens['api']}"}
    response = httpx.get(f"{server.url}/v1/call/{done.stdout.split()[1]}", headers=headers, trust_env=False)
    assert response.json()["transcript"][-1]["text"] == "Bye, Red."
    assert "wrong stream token" in dialgraph("call", url, "--stream-token", "guess").stderr
    assert "unknown agent" in dialgraph("call", f"{url}2").stderr
    assert httpx.post(f"{server.url}/answer/twilio/agent", trust_env=False).status_code == 403

    server.terminate()
    printed = server.stdout.read() + (tmp_path / "log").read_text()
    assert "https://x.example/answer/twilio/agent" in printed
    assert "menu -> bye: keypad edge 0 (key 1)" in printed
    assert not any(token in printed for token in tokens.values())


@pytest.mark.parametrize(
    ("document", "fix"),
    [
        (graph(llm("a", key(1, "bye"))), "fallback_message"),
        (MENU | {"synthesizer": {"provider": "polly"}}, "--speech local"),
        (graph(static("a", audio_file="agent.json")), "Save it as WAV"),
        ({"nodes": []}, "no nodes"),
    ],
)
def test_serve_stops_with_the_fix_named(dialgraph, write, document, fix):
    done = dialgraph("serve", write(document), "--port=0")
    assert (done.returncode, fix in done.stderr) == (1, True)
