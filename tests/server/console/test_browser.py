import re

import pytest
from playwright.async_api import expect

from tests.graphs import agent, graph, intent, key, static
from tests.server.console.conftest import MARKUP
from worker.audio import codec
from worker.audio.files import write_wav
from worker.call.vocabulary import Played
from worker.records.search import Filter

# Notes the length of each sound that the page starts to play.
SPY = """() => {
  window.played = [];
  for (const [kind, name] of [[AudioBufferSourceNode, "start"], [HTMLMediaElement, "play"]]) {
    const real = kind.prototype[name];
    kind.prototype[name] = function (...given) {
      if (this.buffer) played.push(this.buffer.duration);
      else this.addEventListener("playing", () => played.push(this.duration));
      return real.apply(this, given);
    };
  }
}"""


def node(page, id):
    return page.locator(f'[data-node="{id}"]')


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


async def test_signing_in_and_reading_the_graph_by_keyboard(browse, call):
    await call("left", "1", "caller_hung_up")
    await call("on", "2", "live")
    page = await browse("#token=wrong")
    await expect(page.get_by_text("does not accept that token")).to_be_visible()
    assert "wrong" not in page.url
    await page.keyboard.type("api-secret\n")
    await expect(node(page, "pin")).to_contain_text("100% drop off")
    await expect(node(page, MARKUP)).to_contain_text(f"{MARKUP}<b>Hi</b>")
    await expect(node(page, MARKUP)).to_contain_text("1 live")
    await expect(node(page, "orphan").get_by_label("1 warning")).to_be_visible()
    await expect(page.locator("main img, main b")).to_have_count(0)

    await page.evaluate(SPY)
    await page.get_by_label("Period for drop-off").focus()
    for press in ("Tab", "ArrowDown", "Enter", "p"):
        await page.keyboard.press(press)
    await expect(page.get_by_role("heading", level=2)).to_have_text("menu")
    await page.locator("[data-node=menu] [aria-pressed]").wait_for(state="detached")
    assert await page.evaluate("played[0]") > 0.3

    await page.get_by_label("Switch between light and dark").press("Enter")
    await page.reload()
    await expect(page.get_by_role("heading", level=2)).to_have_text("menu")
    await expect(page.locator("body")).to_have_css("background-color", "rgb(14, 16, 22)")

    await page.get_by_role("link", name="Calls", exact=True).click()
    await expect(page.locator("tbody a")).to_have_text(["on", "left"])
    await page.get_by_label("Status").select_option("live")
    await expect(page.locator("tbody a")).to_have_text(["on"])


async def test_with_no_microphone_there_is_the_chat_and_a_phone_with_keys(browse, worker):
    page = await browse()
    await page.get_by_role("link", name="Try it").click()
    await page.get_by_label("Value of name").fill(MARKUP)
    await button(page, "Chat").click()
    await button(page, "Stay silent").click()
    await expect(page.locator(".is-agent")).to_have_text([f"AgentHi {MARKUP}."] * 2)
    for press in "14821":
        await button(page, press).click()
    await expect(page.locator(".is-keypad")).to_have_text(["Keys1", "Keys[secret]"])
    await expect(page.locator(".outcome")).to_contain_text("completed")

    await button(page, "Chat").click()
    await page.get_by_placeholder("Event").fill("paid")
    await page.keyboard.press("Enter")
    await expect(page.locator(".node.taken .title")).to_have_text(["Start", "menu", "bye"])
    await expect(page.locator("main img")).to_have_count(0)

    await button(page, "Call").click()
    await expect(node(page, "menu")).to_have_class(re.compile("current"))
    await expect(page.get_by_text("keypad only")).to_be_visible()
    (live,) = worker.switchboard.live.values()
    assert live.session.parameters == {"name": MARKUP}
    await page.keyboard.press("1")
    await expect(node(page, "pin")).to_have_class(re.compile("current"))
    await button(page, "Hang up").click()
    await expect(page.locator(".outcome")).to_contain_text("caller hung up")


LISTENS = graph(
    static("ask", intent("The caller agrees", "menu"), say="Shall we?"),
    static("menu", key(1, "bye"), say="Press one."),
    static("bye", say="Bye."),
)


@pytest.mark.parametrize("agents", [[agent(LISTENS, "desk")]])
async def test_a_spoken_call_from_the_browser_can_be_played_back_and_saved(browse, worker, voice, tmp_path):
    # It loops. The voice varies from run to run, and may pause for so long that either half is the turn.
    speech = codec.SILENCE * 10_000 + voice.speak("Yes that is a very good idea.") + codec.SILENCE * 10_000
    write_wav(microphone := tmp_path / "microphone.wav", speech)
    page = await browse(microphone=microphone)
    await page.get_by_role("link", name="Try it").click()
    await page.evaluate(SPY)
    await button(page, "Call").click()
    await expect(page.locator(".is-caller").last).to_contain_text(re.compile("yes|good idea", re.I))
    await expect(node(page, "menu")).to_have_class(re.compile("current"))
    await button(page, "1").click()
    await expect(page.locator(".outcome")).to_contain_text("completed")
    store = worker.switchboard.writer.store
    (recording,) = store.recordings(store.ids(Filter()))
    assert any(isinstance(entry.fact, Played) for entry in recording.entries)
    assert sum(await page.evaluate("played")) > 1

    await page.get_by_role("link", name="Open this call").click()
    await expect(page.locator(".is-wait").first).to_contain_text(re.compile(r"transcript .* \d+ ms"))
    await expect(page.locator(".label.taken")).to_have_text(["The caller agrees", "key 1"])
    await page.locator(".is-input").filter(has_text="began to speak").first.click()
    await expect(node(page, "ask")).to_have_class(re.compile("current"))
    await button(page, "Play").click()
    await expect(node(page, "ask")).not_to_have_class(re.compile("current"))
    async with page.expect_download() as saving:
        await button(page, "Save as scenario").click()
    saved = await saving.value
    assert saved.suggested_filename.endswith(".test.yaml")
    assert "path: [ask, menu, bye]" in (await saved.path()).read_text()
