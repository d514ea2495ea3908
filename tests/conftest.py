import os
import shutil

import httpx
import numpy as np
import pytest
from hypothesis import settings

from rispilot import Client, Local
from rispilot.core.warmup import warm_up
from tests.support.servers import Redis, Server, chromium, redis_server

# The tests' own plain calls go to loopback too.
os.environ["no_proxy"] = f"127.0.0.1,localhost,{os.environ.get('no_proxy', '')}"
settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("quick")


def pytest_sessionstart():
    warm_up()


@pytest.fixture(scope="session")
def program():
    """Return a program's path. Without it a test is skipped, but in CI it fails."""

    def find(name):
        search = f"{os.environ['PATH']}:/usr/sbin"
        found = redis_server() if name == "redis-server" else shutil.which(name, path=search)
        if found is None:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
        return found

    return find


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture
def redis(program, tmp_path):
    program("redis-server")
    with Redis(tmp_path / "redis") as running:
        yield running


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server"), RISPILOT_POOL_SIZE=2) as running:
        yield running


@pytest.fixture(scope="session")
def http(server):
    with httpx.Client(base_url=server.url, timeout=120) as connection:
        yield connection


@pytest.fixture(scope="session", params=["http", "local"])
def client(request):
    """Every test of the client runs on both transports."""
    local = request.param == "local"
    with Local() if local else Client(request.getfixturevalue("server").url, retries=0) as opened:
        yield opened


@pytest.fixture(scope="module")
def browser(program):
    with chromium(program("chromium")) as opened:
        yield opened


@pytest.fixture
def link_id():
    return f"link-{os.urandom(4).hex()}"
