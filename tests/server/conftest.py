import asyncio
import json
from contextlib import AsyncExitStack, closing

import httpx
import pytest
from websockets.asyncio.client import connect

from tests.graphs import agent, graph, key, static
from worker.callers.peers.twilio import Twilio
from worker.cli.options import MODEL_DIR
from worker.cli.startup import warmed_up
from worker.records.rerun import rerun
from worker.records.search import Filter
from worker.records.store import Store
from worker.server.run import running
from worker.server.settings import Settings
from worker.server.switchboard import stream_url
from worker.services.catalogue import Catalogue

MENU = graph(
    static("menu", key(1, "bye"), key(2, "pin"), key(3, "hello"), key(9, "menu"), say="Press one."),
    static("pin", key("collected", "bye"), say="PIN?", collect_digits={"variable": "pin", "secret": True}),
    static("hello", say="Hi. You are {name}. Key {token}. Key {ticket}. Key {copy}. From {user_number}."),
    static("bye", say="Goodbye."),
)
IMPATIENT = graph(static("menu", key(1, "bye"), say="Hi.", repeat_after_silence_seconds=0.7))


@pytest.fixture(scope="session")
def embedded(tmp_path_factory):
    return Catalogue(MODEL_DIR, tmp_path_factory.mktemp("audio_cache"), environment={})


@pytest.fixture
def catalogue(embedded):
    return embedded


@pytest.fixture
def agents():
    return [agent(MENU, "menu"), agent(IMPATIENT, "impatient")]


@pytest.fixture
def settings(tmp_path):
    return Settings(
        "127.0.0.1",
        0,
        tmp_path,
        "api-secret",
        "stream-secret",
        {"TWILIO_AUTH_TOKEN": "twilio-secret"},
        "https://x.example",
    )


@pytest.fixture
async def worker(settings, agents, catalogue, silero):
    kits = list(map(catalogue.kit, agents))
    async with warmed_up(kits, catalogue), running(settings, kits, silero) as worker:
        yield worker
    # Whatever a test has put its calls through, they replay.
    with closing(Store(settings.data_dir, settings.store)) as store:
        for recording in store.recordings(store.ids(Filter())):
            if recording.result["end_reason"] != "internal_error":  # By now the planted bug is gone.
                assert (recording.problem, rerun(recording).difference) == ("", "")


@pytest.fixture
def clips(worker):
    return worker.switchboard.agents["menu"].clips


@pytest.fixture
async def api(worker):
    headers = {"Authorization": "Bearer api-secret"}
    async with httpx.AsyncClient(
        base_url=worker.local_url, headers=headers, trust_env=False, timeout=30
    ) as api:
        yield api


class Wire:
    """A carrier that does only what the test tells it to."""

    def __init__(self, socket, call_id):
        self.socket, self.peer = socket, Twilio(call_id)

    async def send(self, *messages):
        for message in messages:
            await self.socket.send(message, text=True)

    async def press(self, keys):
        await self.send(*map(self.peer.key, keys))

    async def until_mark(self):
        messages = [json.loads(await asyncio.wait_for(self.socket.recv(), 10))]
        return messages if messages[0]["event"] == "mark" else messages + await self.until_mark()

    async def play_out(self):
        """Returns every mark at once, until the worker hangs up."""
        async with asyncio.timeout(10):
            async for data in self.socket:
                if name := self.peer.receive(data).name:
                    await self.send(self.peer.mark(name))

    async def closed(self):
        await asyncio.wait_for(self.socket.wait_closed(), 10)
        return self.socket.close_code, self.socket.close_reason


@pytest.fixture
async def dial(worker):
    async def dial(agent="menu", query="", call_id=None, parameters=None, start=True, at=worker, **options):
        url = stream_url(at.local_url, "twilio", agent) + query
        wire = Wire(
            await stack.enter_async_context(connect(url, proxy=None, close_timeout=0.2, **options)), call_id
        )
        if start:
            await wire.send(
                *wire.peer.opening({"token": "stream-secret"} if parameters is None else parameters)
            )
        return wire

    async with AsyncExitStack() as stack:
        yield dial


@pytest.fixture
def result(api):
    async def result(call_id):
        async with asyncio.timeout(15):
            while (response := await api.get(f"/v1/call/{call_id}")).status_code != 200:
                await asyncio.sleep(0.02)
        return response.json()

    return result


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.01)
