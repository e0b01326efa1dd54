import asyncio
import shutil
from contextlib import AsyncExitStack
from dataclasses import replace

import pytest
from playwright.async_api import async_playwright, expect

from tests.graphs import agent, event, graph, key, static
from worker.records.redaction import Redactor

MARKUP = "<img src=x onerror=alert(1)>"
SHOP = graph(
    static(
        "menu",
        key(1, "pin"),
        key(2, MARKUP, label=MARKUP),
        event("paid", "bye"),
        say="Hi {name}.",
        repeat_after_silence_seconds=30,
    ),
    static(
        "pin",
        key("collected", "bye"),
        say="PIN?",
        collect_digits={"variable": "pin", "secret": True, "max_digits": 4},
    ),
    static(MARKUP, key(1, "bye"), say="<b>Hi</b>"),
    static("bye", say="Bye."),
    static("orphan", say="Bye."),
    context_data={"api_key": "hunter2-context", "tier": "gold"},
)


@pytest.fixture
def agents():
    return [agent(SHOP, "shop")]


@pytest.fixture
def database(request):
    is_postgres = getattr(request, "param", "") == "postgresql"
    return request.getfixturevalue("postgres").new_database() if is_postgres else ""


@pytest.fixture
def settings(settings, database):
    return replace(settings, record_audio=True, store=database, max_calls=5)


@pytest.fixture
def install(worker):
    """As a reload would, with the shop's services."""

    def install(document, name, **services):
        kit = replace(worker.switchboard.agents["shop"], agent=agent(document, name), **services)
        worker.install(kit, Redactor(kit.agent))

    return install


@pytest.fixture
def stored(api):
    async def stored(run_id, end_reason):
        async with asyncio.timeout(15):
            while not (
                await api.get("/v1/calls", params={"run_id": run_id, "end_reason": end_reason})
            ).json():
                await asyncio.sleep(0.05)

    return stored


@pytest.fixture
def call(dial, stored):
    async def call(run_id, keys, end_reason="completed", **variables):
        wire = await dial("shop", call_id=run_id, parameters={"token": "stream-secret", **variables})
        await wire.press(keys)
        if end_reason == "completed":
            await wire.play_out()
        elif end_reason == "caller_hung_up":
            await stored(run_id, "live")
            await wire.socket.close()
        await stored(run_id, end_reason)
        return wire

    return call


@pytest.fixture
async def browse(worker):
    """Opens Chromium. A script's error, a breach of the policy or another host fails the test."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")

    async def browse(fragment="#token=api-secret", microphone=None):
        flags = ["--disable-gpu", "--disable-quic"]
        if microphone:
            flags += ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
            flags += [f"--use-file-for-fake-audio-capture={microphone}"]
        browser = await playwright.chromium.launch(executable_path=chromium, args=flags)
        stack.push_async_callback(browser.close)
        page = await browser.new_page(viewport={"width": 1280, "height": 800})
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
        page.on("request", lambda sent: worker.local_url in sent.url or faults.append(sent.url))
        await page.goto(f"{worker.local_url}/{fragment}")
        return page

    faults = []
    expect.set_options(timeout=20_000)
    async with async_playwright() as playwright, AsyncExitStack() as stack:
        yield browse
    assert faults == []
