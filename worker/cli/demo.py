"""`dialgraph demo`: the real worker and a synthetic caller, in one process and over a real socket."""

import asyncio
from pathlib import Path

import uvloop

from worker import UserError
from worker.audio.files import write_wav
from worker.audio.vad import Silero
from worker.callers import script
from worker.callers.caller import Caller
from worker.cli.options import EXAMPLES
from worker.cli.timeline import Timeline
from worker.graph.agent import Agent
from worker.runtime.clips import Clips
from worker.server.run import Settings, running
from worker.server.switchboard import CARRIER, stream_url


def run(agent: Agent, clips: Clips, vad: Silero, data_dir: Path, save: Path | None) -> None:
    caller = Caller(record=bool(save))
    uvloop.run(_demonstrate(Settings("127.0.0.1", 0, data_dir).with_tokens(), agent, clips, vad, caller))
    print(f"Slowest key to first audio: {max(caller.answer_seconds[1:]) * 1000:.1f} ms")
    if save and caller.earpiece.heard:
        write_wav(save, bytes(caller.earpiece.heard))
    print(f"\nTry it yourself: dialgraph chat {EXAMPLES / 'bank_menu.json'}")


async def _demonstrate(settings: Settings, agent: Agent, clips: Clips, vad: Silero, caller: Caller) -> None:
    async with running(settings, [agent], clips, vad) as worker:
        url = stream_url(worker.local_url, CARRIER, agent.name)
        print(f"Calling {url} in real time, as Twilio would.\n")
        async with caller.dial(url, {"token": settings.stream_token}):
            await caller.agent_spoke.wait()
            timeline = Timeline(worker.switchboard.live[caller.peer.call_id].session.journal)
            showing = asyncio.create_task(_show(timeline))
            await caller.follow(script.load(EXAMPLES / "bank_menu.call.yaml"))
        showing.cancel()
        result = await worker.switchboard.result(caller.peer.call_id)
        assert result is not None
        timeline.finish(result)
        if result["end_reason"] != "completed":
            raise UserError("The call did not reach its goodbye.")


async def _show(timeline: Timeline) -> None:
    while True:
        timeline.catch_up()
        await asyncio.sleep(0.1)
