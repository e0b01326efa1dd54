"""docker-compose.yml without Docker: its services, settings and configuration files, on loopback.

Only addresses and paths change. Each worker has a loopback address of its own, which dnsmasq gives the
balancer as Docker's resolver would.
"""

import asyncio
import getpass
import json
import os
import secrets
import shutil
import signal
import sys
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import httpx
import psutil
from prometheus_client.parser import text_string_to_metric_families

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT))
from tests.mosquitto import free_port  # noqa: E402
from tests.postgres import Postgres  # noqa: E402

PROGRAMS = ("docker-compose", "dnsmasq", "haproxy", "mosquitto")
SECRETS = [f"DIALGRAPH_{kind}_TOKEN" for kind in ("API", "STREAM", "WEBHOOK")]
SECRETS += ["POSTGRES_PASSWORD", "MQTT_PASSWORD"]
PATH = f"{os.environ['PATH']}:/usr/sbin"


class Fleet:
    def __init__(self, folder: Path, variables: dict[str, str]) -> None:
        self.folder, self.hosts, self.workers = folder, ["127.0.0.2", "127.0.0.3"], {}
        self.port, self.worker_port, self.mqtt_port = free_port(), free_port(), free_port()
        self.url, self.secrets = f"http://127.0.0.1:{self.port}", {n: secrets.token_hex(16) for n in SECRETS}
        self.postgres = Postgres(self.secrets["POSTGRES_PASSWORD"], durable=True)
        self._variables, self._started = variables | {"DIALGRAPH_PUBLIC_URL": self.url}, []

    @asynccontextmanager
    async def running(self) -> AsyncIterator["Fleet"]:
        if missing := [name for name in PROGRAMS if not shutil.which(name, path=PATH)]:
            sys.exit(f"The drills need {', '.join(missing)}.")
        command = ["docker-compose", "--project-directory", ROOT, "config", "--format=json"]
        await (await self._start("compose", command, self.secrets)).wait()
        self._services = json.loads((self.folder / "compose.log").read_text())["services"]
        headers = {"Authorization": f"Bearer {self.secrets['DIALGRAPH_API_TOKEN']}"}
        async with AsyncExitStack() as stack:
            stack.enter_context(self.postgres).new_database("dialgraph")
            stack.push_async_callback(self._stop_all)
            self.api = await stack.enter_async_context(httpx.AsyncClient(headers=headers, trust_env=False))
            await self.start_broker()
            await self._start_balancer()
            for host in self.hosts:
                await self.start_worker(host)
            await self._until_ready(self.url)
            yield self

    async def start_broker(self) -> None:
        service, written = self._services["mosquitto"], (ROOT / "deploy/mosquitto.conf").read_text()
        listener = f"user {getpass.getuser()}\nlistener {self.mqtt_port} 127.0.0.1"
        (config := self.folder / "mosquitto.conf").write_text(written.replace("listener 1883", listener))
        command = [part.replace("$$", "$") for part in service["entrypoint"]]
        self.broker = await self._start("broker", command, service["environment"] | {"CONFIG": str(config)})

    async def start_worker(self, host: str) -> None:
        given = {name: value for name, value in self._services["worker"]["environment"].items() if value}
        moves = {"@postgres:5432": self.postgres.port, "@mosquitto:1883": self.mqtt_port}
        for old, port in moves.items():
            given = {name: value.replace(old, f"@127.0.0.1:{port}") for name, value in given.items()}
        given |= self._variables | {"DIALGRAPH_HOST": host, "DIALGRAPH_PORT": str(self.worker_port)}
        command = [word.replace("/graphs", "graphs") for word in self._services["worker"]["command"]]
        self.workers[host] = await self._start(host, [sys.executable, "-m", "worker", *command], given)
        await self._until_ready(f"http://{host}:{self.worker_port}")

    def calls_of(self, host: str) -> set[str]:
        lines = (self.folder / f"{host}.log").read_text().splitlines()
        return {json.loads(line)["run_id"] for line in lines if " started on " in line}

    def memory_mb(self) -> list[float]:
        return [psutil.Process(worker.pid).memory_info().rss / 1e6 for worker in self.workers.values()]

    async def figure(self, name: str, **labels: str) -> float:
        """Added up over the workers."""
        pages = [await self.api.get(f"http://{host}:{self.worker_port}/metrics") for host in self.hosts]
        families = (family for page in pages for family in text_string_to_metric_families(page.text))
        samples = (sample for family in families for sample in family.samples if sample.name == name)
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    async def _start_balancer(self) -> None:
        dns = [
            "dnsmasq",
            "-k",
            "-C",
            os.devnull,
            "--pid-file=",
            "--no-resolv",
            "--no-hosts",
            "--bind-interfaces",
        ]
        dns += ["--listen-address=127.0.0.1", f"--port={(dns_port := free_port())}"]
        await self._start("dns", dns + [f"--host-record=worker,{host}" for host in self.hosts], {})
        addresses = {"BIND": f"127.0.0.1:{self.port}", "DNS": f"127.0.0.1:{dns_port}"}
        addresses["WORKERS"] = f"worker:{self.worker_port}"
        assert addresses.keys() == self._services["balancer"]["environment"].keys()
        # -n fits it to an open-file limit that may be lower than the container's.
        await self._start("balancer", ["haproxy", "-n", "4000", "-f", ROOT / "deploy/haproxy.cfg"], addresses)

    async def _start(self, name: str, command: list, variables: dict[str, str]) -> asyncio.subprocess.Process:
        with (self.folder / f"{name}.log").open("a") as log:
            options = {"cwd": self.folder, "env": os.environ | variables | {"PATH": PATH}}
            process = await asyncio.create_subprocess_exec(*command, stdout=log, stderr=log, **options)
        self._started.append(process)
        return process

    async def _until_ready(self, url: str) -> None:
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline:
            with suppress(httpx.HTTPError):
                if (await self.api.get(f"{url}/readyz")).is_success:
                    return
            await asyncio.sleep(0.1)
        raise TimeoutError(f"{url} did not become ready. See the logs in {self.folder}.")

    async def _stop_all(self) -> None:
        for process in reversed(self._started):
            with suppress(ProcessLookupError):
                process.send_signal(signal.SIGINT if process in self.workers.values() else signal.SIGTERM)
            await process.wait()
