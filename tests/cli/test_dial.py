import asyncio
import json

import httpx

from tests.carrier_side import CALLED, CALLER, PUBLIC, signed
from tests.graphs import graph, static


async def test_dial_places_a_call_and_waits_for_its_result(dialgraph, serve, write, stand_ins):
    def dial(*flags):
        return asyncio.to_thread(
            dialgraph, "dial", "agent", CALLER, f"--url={url}", "--carrier=twilio", *flags
        )

    file = write(graph(static("pay", say="Pay {amount}.")))
    url = serve(file, f"--public-url={PUBLIC}", f"--from-number={CALLED}", **stand_ins.variables).url
    assert "need amount" in (await dial()).stderr
    flags = "--var=amount=5", "--idempotency-key=k"
    run_id = (await dial(*flags)).stdout.split()[1]
    async with httpx.AsyncClient(base_url=url, trust_env=False) as carrier:
        await carrier.request(
            **signed("twilio", stand_ins.requests[-1][1]["StatusCallback"], {"CallStatus": "busy"})
        )
    result = json.loads((await dial(*flags, "--wait", "--json")).stdout)
    assert (result["run_id"], result["end_reason"], stand_ins.counts["dial"]) == (run_id, "busy", 1)
    assert "(never connected)" in dialgraph("calls", "funnel", f"--number={CALLER}").stdout
    assert dialgraph("replay", "--graph", file).returncode == dialgraph("calls", "show").returncode == 0
