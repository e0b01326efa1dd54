"""What the deployment files promise, and where they must agree with the worker."""

import inspect
import re
from pathlib import Path

import yaml

from worker.cli.operate import serve

ROOT = Path(__file__).parents[1]
COMPOSE = (ROOT / "docker-compose.yml").read_text()
SERVICES = yaml.safe_load(COMPOSE)["services"]


def test_only_the_balancer_is_published_and_no_secret_has_a_default():
    assert [name for name, service in SERVICES.items() if "ports" in service] == ["balancer"]
    assert set(re.findall(r"\$\{\w+_(?:TOKEN|PASSWORD)(.{2})", COMPOSE)) == {":?"}


def test_grace_periods_outlast_draining():
    drain_seconds = inspect.signature(serve).parameters["drain_seconds"].default
    pod = yaml.safe_load((ROOT / "deploy/kubernetes/deployment.yaml").read_text())["spec"]["template"]["spec"]
    pause = int(pod["containers"][0]["lifecycle"]["preStop"]["exec"]["command"][1])
    assert pod["terminationGracePeriodSeconds"] - pause > drain_seconds + 10
    assert 60 * int(SERVICES["worker"]["stop_grace_period"].removesuffix("m")) > drain_seconds + 10
