import json
import os
import subprocess
import sys

import pytest

COMMAND = [sys.executable, "-m", "worker"]
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith(("DIALGRAPH", "TWILIO", "OPENAI", "DEEPGRAM", "ELEVENLABS"))
}


@pytest.fixture
def dialgraph(tmp_path):
    """Runs a command as a user would, in a folder of its own."""

    def run(*arguments, input="", **variables):
        options = {
            "cwd": tmp_path,
            "env": ENVIRONMENT | variables,
            "capture_output": True,
            "text": True,
            "timeout": 120,
        }
        done = subprocess.run([*COMMAND, *map(str, arguments)], input=input, **options)
        assert "Traceback" not in done.stderr and done.returncode >= 0
        return done

    return run


@pytest.fixture
def write(tmp_path):
    def write(document, name="agent.json"):
        (tmp_path / name).write_text(json.dumps(document))
        return name

    return write


@pytest.fixture
def serve(tmp_path):
    started = []

    def serve(*arguments, **variables):
        options = {"cwd": tmp_path, "env": ENVIRONMENT | variables, "text": True}
        with (tmp_path / "log").open("a") as log:
            process = subprocess.Popen(
                [*COMMAND, "serve", "--port=0", *map(str, arguments)],
                stdout=subprocess.PIPE,
                stderr=log,
                **options,
            )
        started.append(process)
        first = process.stdout.readline()
        assert first.startswith("Listening on "), (tmp_path / "log").read_text()
        process.url = first.split()[-1]
        return process

    yield serve
    for process in started:
        process.kill()
        process.communicate()
