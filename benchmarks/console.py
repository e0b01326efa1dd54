"""What an open console costs a busy worker."""

import shutil
import threading
import time
from collections.abc import Callable

import capacity
from capacity import MENU, load, show
from harness import TOKEN, Worker, chosen, serving
from playwright.sync_api import sync_playwright

SHOWN = {"graph": ".foot", "calls": "td a", "call": ".beat"}


def meter(worker: Worker) -> Callable[[], tuple[float, float, float]]:
    """From now on: the seconds that pass, and the CPU that the worker and its helper processes use."""

    def read() -> tuple[float, float, float]:
        own, *helpers = (sum(each.cpu_times()[:2]) for each in (worker.process, *worker.process.children()))
        return time.monotonic(), own, sum(helpers)

    before = read()
    return lambda: tuple(now - then for now, then in zip(read(), before, strict=True))


def cost() -> None:
    """The load benchmark's callers, less their idle talk, with Chromium open on each view in turn.

    A busy worker's CPU varies by more than a console costs. So the console's requests are also noted and
    made again twenty times over, and the rise in the worker's CPU is shared among them.
    """

    def watch(view: str, run_id: str) -> None:
        page = browser.new_page()
        page.goto(f"{worker.api.base_url}/#token={TOKEN}")
        page.wait_for_selector("#bar")
        page.goto(f"{worker.api.base_url}/#/{view}?agent=agent&id={run_id}")
        page.wait_for_selector(SHOWN[view])
        urls = []
        page.on("request", lambda request: urls.append(request.url))
        since = meter(worker)
        page.wait_for_timeout(options.seconds * 1000)
        seconds, opened, helpers = since()
        page.close()
        since = meter(worker)
        time.sleep(seconds / 2)
        closed = (spent := since())[1] / spent[0]
        since = meter(worker)
        for url in urls * 20:
            worker.api.get(url).raise_for_status()
        requests = ((spent := since())[1] - closed * spent[0]) / 20
        assert closed < 0.9, "A core that is already full cannot show what anything more costs."
        live = sum(worker.api.get("/v1/agents").json()[0]["live"].values())
        print(
            f"{view}, beside {live} calls: the console costs {(requests + helpers) / seconds:.1%} of a core,"
            f" {helpers / seconds:.1%} of it in helpers, with {len(urls)} requests."
            f" The worker ran at {opened / seconds:.1%} with it open, and {closed:.1%} with it closed"
        )

    ramp, reports = options.calls / 50 + 5, []
    flags = [
        "--script=keys.yaml",
        f"--calls={options.calls}",
        "--rate=50",
        f"--seconds={7 * options.seconds + 30}",
    ]
    with serving(MENU) as worker, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        (crowd := threading.Thread(target=lambda: reports.append(load(worker.url, *flags)))).start()
        time.sleep(ramp)
        run_id = worker.api.get("/v1/calls?end_reason=live&limit=1").json()[0]["run_id"]
        for view in SHOWN:
            watch(view, run_id)
        crowd.join()
    show("The callers", reports[0])


if __name__ == "__main__":
    _, options = chosen(__doc__, [cost], calls=1000, seconds=20)
    capacity.write_files()
    cost()
