"""`serve` as a process: signals, children, metrics and logs."""

import json
import signal
import threading
import time
from contextlib import ExitStack

import httpx
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.graphs import graph, key, static
from worker.callers.peers.twilio import Twilio
from worker.server.switchboard import stream_url

MENU = graph(static("menu", key(1, "bye"), say="Hello, {name}."), static("bye", say="Bye."))
TOKENS = {"DIALGRAPH_API_TOKEN": "a-token", "DIALGRAPH_STREAM_TOKEN": "s-token"}
OPTIONS = {"headers": {"Authorization": "Bearer a-token"}, "trust_env": False, "timeout": 20}


@pytest.fixture
def dial():
    def dial(server, call_id):
        socket = stack.enter_context(connect(stream_url(server.url, "twilio", "agent"), proxy=None))
        socket.peer = Twilio(call_id)
        socket.send(socket.peer.opening({"token": "s-token", "name": "Vermilion"})[1], text=True)
        socket.recv(20)
        return socket

    with ExitStack() as stack:
        yield dial


def finish(socket):
    socket.send(socket.peer.key("1"), text=True)
    for data in socket:
        if name := socket.peer.receive(data).name:
            socket.send(socket.peer.mark(name), text=True)


def get(server, path):
    return httpx.get(server.url + path, **OPTIONS)


def figure(server, name):
    families = text_string_to_metric_families(get(server, "/metrics").text)
    return sum(sample.value for family in families for sample in family.samples if sample.name == name)


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def endings(dialgraph, *flags):
    return {
        row["run_id"]: row["end_reason"] for row in json.loads(dialgraph("calls", "--json", *flags).stdout)
    }


def test_sigterm_lets_calls_finish_until_the_deadline_and_the_log_is_json(
    serve, write, dial, dialgraph, tmp_path
):
    server = serve(write(MENU), "--drain-seconds=3", **TOKENS)
    quick, _ = dial(server, "quick"), dial(server, 'slow "one"')
    server.terminate()
    until(lambda: get(server, "/readyz").status_code == 503)
    server.terminate()
    finish(quick)
    assert server.wait(20) == 0
    assert endings(dialgraph) == {"quick": "completed", 'slow "one"': "worker_stopped"}
    log = (tmp_path / "log").read_text()
    lines = [json.loads(line) for line in log.splitlines()]
    assert {line.get("run_id") for line in lines} == {None, "quick", 'slow "one"'}
    assert not any(private in log for private in ("Vermilion", *TOKENS.values()))


def test_ctrl_c_does_not_wait(serve, write, dial, dialgraph, postgres):
    server = serve(write(MENU), store := f"--store={postgres.new_database()}", **TOKENS)
    dial(server, "CA1")
    server.send_signal(signal.SIGINT)
    assert (server.wait(20), endings(dialgraph, store)) == (0, {"CA1": "worker_stopped"})


def test_processes_share_a_port_a_limit_and_metrics_and_a_dead_one_is_replaced(serve, write, dial, dialgraph):
    def children():
        return {
            child
            for child in psutil.Process(server.pid).children()
            if "--multiprocessing-fork" in child.cmdline()
        }

    server = serve(write(MENU), "--processes=2", "--max-calls=2", **TOKENS)
    victim, survivor = before = children()
    sockets = {}
    for name, bystander in (("lost", survivor), ("kept", victim)):
        bystander.suspend()
        sockets[name] = dial(server, name)
        bystander.resume()
    with pytest.raises(InvalidStatus, match="503"):
        dial(server, "one too many")
    until(lambda: figure(server, "dialgraph_live_calls") == 2 == len(endings(dialgraph)))

    survivor.suspend()  # So that the request goes to the process without the call.
    threading.Timer(0.5, survivor.resume).start()
    body = {"event": "paid", "properties": {"note": "x" * 60_000}}
    assert httpx.post(f"{server.url}/v1/call/kept/events", json=body, **OPTIONS).status_code == 202

    victim.kill()
    until(lambda: get(server, "/v1/call/lost").json()["end_reason"] == "worker_lost")
    until(lambda: len(children() - before) == 1)
    survivor.suspend()
    sockets["new"] = dial(server, "new")
    survivor.resume()
    until(lambda: figure(server, "dialgraph_live_calls") == 2)
    assert figure(server, "dialgraph_started_calls_total") == 3

    server.terminate()
    finish(sockets["kept"])
    finish(sockets["new"])
    assert server.wait(20) == 0
    assert endings(dialgraph) == {"lost": "worker_lost", "kept": "completed", "new": "completed"}


def test_processes_that_cannot_start_say_why_once(dialgraph, write):
    done = dialgraph("serve", write(MENU | {"current_node_id": "nowhere"}), "--processes=3", "--port=0")
    assert (done.returncode, done.stderr.count("Fix the errors above")) == (1, 1)
