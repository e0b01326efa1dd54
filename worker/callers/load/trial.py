"""Runs one load test, and finds capacity by running several."""

import multiprocessing
from collections.abc import Callable
from dataclasses import replace

from worker import UserError
from worker.callers.load.crowd import Plan, Second, run_in_process
from worker.callers.load.report import Report
from worker.callers.load.watch import Watch
from worker.open_files import SPARE, raise_open_file_limit

MAX_TRIALS = 14
PRECISION = 0.05


def run(plan: Plan, watch: Watch, limits: dict[str, float], progress: Callable[[Report], None]) -> Report:
    """Callers have processes of their own, so that showing progress cannot make them late."""
    if (each := plan.calls // plan.processes) > raise_open_file_limit():
        raise UserError(
            f"{each} calls need more open files. Run ulimit -n {each + SPARE}, or add --processes."
        )
    context = multiprocessing.get_context("spawn")
    pipes = [context.Pipe() for _ in range(plan.processes)]
    crowds = [
        context.Process(target=run_in_process, args=(plan, n, pipes[n][1])) for n in range(plan.processes)
    ]
    try:
        for crowd, (_, theirs) in zip(crowds, pipes, strict=True):
            crowd.start()
            theirs.close()
        for ours, _ in pipes:
            ours.recv()
        report = Report(plan, limits, watch())
        for ours, _ in pipes:
            ours.send("go")
        for _ in range(int(plan.ramp_seconds + plan.seconds) + 1):
            second = Second()
            for ours, _ in pipes:
                second.add(ours.recv())
            report.add(second, watch())
            progress(report)
    except EOFError:
        raise UserError("A process of callers died. Its error is above.") from None
    finally:
        for crowd in (crowd for crowd in crowds if crowd.pid):
            crowd.terminate()
            crowd.join()
    return report


def find_capacity(plan: Plan, trial: Callable[[Plan], Report]) -> list[Report]:
    """Doubles the calls until a limit breaks or the callers fall behind, and then narrows the gap."""
    reports: list[Report] = []
    held, broke, calls = 0, 0, plan.calls
    while len(reports) < MAX_TRIALS:
        reports.append(report := trial(replace(plan, calls=calls)))
        held, broke = (calls, broke) if report.passed else (held, calls)
        if broke and broke - held <= max(1, PRECISION * held):
            break
        calls = (held + broke) // 2 if broke else 2 * calls
    return reports
