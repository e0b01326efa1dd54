"""`dialgraph demo`: the real worker and a synthetic caller, in one process and over a real socket."""

import asyncio
from pathlib import Path

import uvloop

from worker import UserError
from worker.audio.files import write_wav
from worker.callers.caller import Caller
from worker.cli import startup
from worker.cli.timeline import Timeline
from worker.cli.validate import load_agents
from worker.server.run import Worker, running
from worker.server.settings import Settings
from worker.server.switchboard import stream_url
from worker.services.catalogue import Catalogue
from worker.simulate import script


def run(graph: Path, catalogue: Catalogue, data_dir: Path, save: Path | None) -> None:
    async def demonstrate() -> None:
        async with startup.warmed_up(kits, catalogue), running(settings, kits, vad) as worker:
            await _call(worker, graph.stem, caller, steps)

    kits, vad = startup.equip(load_agents([graph]), catalogue)
    (steps,) = script.voiced(script.load(graph.with_suffix(".call.yaml")), catalogue.model_dir)
    settings, caller = Settings("127.0.0.1", 0, data_dir).with_tokens(), Caller(record=bool(save))
    uvloop.run(demonstrate())
    cue = "last word" if any(step.audio for step in steps.steps) else "key"
    print(f"Slowest {cue} to first audio: {max(caller.answer_seconds[1:]) * 1000:.1f} ms")
    if save and caller.earpiece.heard:
        write_wav(save, bytes(caller.earpiece.heard))
    print(f"\nTry it yourself: dialgraph chat {graph}")


async def _call(worker: Worker, agent: str, caller: Caller, steps: script.Script) -> None:
    url, switchboard = stream_url(worker.local_url, "twilio", agent), worker.switchboard
    print(f"Calling {url} in real time, as Twilio would.\n")
    async with caller.dial(url, {"token": switchboard.stream_token}):
        await caller.agent_spoke.wait()
        timeline = Timeline(switchboard.live[caller.peer.call_id].session.journal)
        showing = asyncio.create_task(_show(timeline))
        await caller.follow(steps)
    showing.cancel()
    result = await switchboard.result(caller.peer.call_id)
    assert result is not None
    timeline.finish(result)
    if result["end_reason"] != "completed":
        raise UserError("The call did not reach its goodbye.")


async def _show(timeline: Timeline) -> None:
    while True:
        timeline.catch_up()
        await asyncio.sleep(0.1)
