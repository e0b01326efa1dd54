"""`dialgraph stand-ins`."""

import asyncio
import re
import signal

import uvloop

from worker import UserError
from worker.standins.behaviour import FAULTS, STAGES, Behaviour
from worker.standins.run import standing_in


def run(port: int, delays: list[str], faults: list[str], behaviour: Behaviour) -> None:
    async def serve() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        async with standing_in(behaviour, port) as variables:
            print("export", *(f"{name}={value}" for name, value in variables.items()), flush=True)
            await stop.wait()

    stages = "|".join(STAGES)
    for delay in delays:
        if not (match := re.fullmatch(rf"({stages})=(\d{{1,6}})(?:ms)?", delay)):
            raise UserError(f"--delay takes {stages}=MILLISECONDS, not {delay!r}.")
        behaviour.delays[match[1]] = int(match[2]) / 1000
    for fault in faults:
        if not (match := re.fullmatch(rf"({stages})=({'|'.join(FAULTS)})(?::(1|0?\.\d+))?", fault)):
            raise UserError(
                f"--fault takes {stages}={'|'.join(FAULTS)}, and a share such as :0.1, not {fault!r}."
            )
        behaviour.faults[match[1]] = match[2], float(match[3] or 1)
    uvloop.run(serve())
