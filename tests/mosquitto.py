"""A real broker on loopback, with a password, and with TLS on a second port."""

import getpass
import os
import shutil
import socket
import subprocess
import time
from contextlib import suppress

PROGRAM = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin:/opt/homebrew/sbin")
USER, PASSWORD = "worker", "p@ss word"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


class Mosquitto:
    def __init__(self, folder):
        self.folder, self.port, self.tls_port = folder, free_port(), free_port()
        self.url = f"mqtt://{USER}:p%40ss%20word@127.0.0.1:{self.port}"
        self.tls_url, self.ca = f"mqtts://{USER}:p%40ss%20word@127.0.0.1:{self.tls_port}", folder / "cert.pem"
        self.login = {"hostname": "127.0.0.1", "port": self.port, "username": USER, "password": PASSWORD}
        certificate = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=broker"
        files = "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
        for command in (
            f"{certificate} {files}".split(),
            ["mosquitto_passwd", "-c", "-b", "users", USER, PASSWORD],
        ):
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
        lines = [
            f"user {getpass.getuser()}",
            "password_file users",
            "set_tcp_nodelay true",
            "persistence true",
        ]
        lines += [
            "max_queued_messages 100000",
            f"listener {self.port} 127.0.0.1",
            f"listener {self.tls_port} 127.0.0.1",
        ]
        (folder / "conf").write_text("\n".join([*lines, "certfile cert.pem", "keyfile key.pem", ""]))

    def start(self):
        self._process = subprocess.Popen([PROGRAM, "-c", "conf"], cwd=self.folder, stderr=subprocess.DEVNULL)
        for _ in range(500):
            with suppress(OSError), socket.create_connection(("127.0.0.1", self.tls_port)):
                return self
            time.sleep(0.01)
        raise TimeoutError("Mosquitto did not start")

    def stop(self):
        self._process.terminate()
        self._process.wait()
