"""A real database server on loopback, with a password."""

import os
import secrets
import shutil
import subprocess
import tempfile
from pathlib import Path

import psutil
import psycopg

from tests.mosquitto import free_port

_DEBIAN = map(str, Path("/usr/lib/postgresql").glob("*/bin"))
PROGRAMS = os.path.dirname(shutil.which("initdb", path=":".join([os.environ["PATH"], *_DEBIAN])) or "")  # noqa: PTH120
_USER = "nobody" if os.geteuid() == 0 else None  # It will not run as root.


class Postgres:
    def __init__(self, password="pg-secret", durable=False):
        self.password, self.port, self._folder = password, free_port(), Path(tempfile.mkdtemp())
        self._options = f"-p {self.port} -h 127.0.0.1 -k {self._folder} -c fsync={durable}"

    def __enter__(self):
        (self._folder / "password").write_text(self.password)
        if _USER:
            shutil.chown(self._folder, _USER)
        self._run("initdb", "-U", "dialgraph", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "-N")
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        self._run("pg_ctl", "start", "-l", "log", "-o", self._options)

    def stop(self):
        """As in a crash."""
        self._run("pg_ctl", "stop", "-m", "immediate")

    def signal(self, number):
        server = psutil.Process(int((self._folder / "data/postmaster.pid").read_text().split()[0]))
        for process in (server, *server.children()):
            process.send_signal(number)

    def new_database(self, name=None):
        server = f"postgresql://dialgraph:{self.password}@127.0.0.1:{self.port}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as db:
            db.execute(f"CREATE DATABASE {(name := name or f'test_{secrets.token_hex(6)}')}")
        return f"{server}/{name}"

    def _run(self, program, *arguments):
        command = [f"{PROGRAMS}/{program}", "-D", "data", *arguments]
        subprocess.run(command, cwd=self._folder, user=_USER, check=True, stdout=subprocess.DEVNULL)
