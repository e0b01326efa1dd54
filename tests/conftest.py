import os

import pytest
from hypothesis import settings

from worker.audio.vad import Silero
from worker.cli.options import MODEL_DIR, VOICE
from worker.services import models
from worker.services.voice import Voice

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"CI allows no skips: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def silero():
    return Silero(models.silero(MODEL_DIR))


@pytest.fixture(scope="session")
def voice():
    return Voice.load(models.piper_voice(VOICE, MODEL_DIR))
