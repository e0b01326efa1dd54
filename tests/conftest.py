import os
import socket

import pytest
from hypothesis import settings

from tests.mosquitto import PROGRAM, Mosquitto
from tests.postgres import PROGRAMS, Postgres
from worker.audio.vad import Silero
from worker.cli.options import MODEL_DIR
from worker.services import models
from worker.services.voices.piper import PiperModel
from worker.standins.behaviour import Behaviour
from worker.standins.run import standing_in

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
    return PiperModel.load(models.piper_voice(models.DEFAULT_VOICE, MODEL_DIR))


@pytest.fixture
async def stand_ins():
    behaviour = Behaviour()
    async with standing_in(behaviour) as behaviour.variables:
        yield behaviour


@pytest.fixture
def closed_port():
    """Ours, so that nothing else answers on it."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound.getsockname()[1]


@pytest.fixture
def mosquitto(tmp_path_factory):
    if not PROGRAM:
        pytest.skip("Mosquitto is not installed")
    broker = Mosquitto(tmp_path_factory.mktemp("mosquitto")).start()
    yield broker
    broker.stop()


@pytest.fixture(scope="session")
def postgres():
    if not PROGRAMS:
        pytest.skip("PostgreSQL is not installed")
    with Postgres() as server:
        yield server
