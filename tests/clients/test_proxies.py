"""A proxy that the environment names never sees traffic for this machine."""

import json
import os
import re
import select
import socket
import subprocess
import sys

import pytest

from rispilot import Client
from rispilot._proxies import is_this_machine
from tests.support.cases import ROOT


@pytest.fixture
def proxy(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        for name in ("http_proxy", "all_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{listener.getsockname()[1]}")
        yield listener
        assert not select.select([listener], [], [], 0)[0], "the proxy was called"


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_the_python_client(server, proxy, host):
    with Client(f"http://{host}:{server.port}", timeout=10, retries=0) as client:
        design = client.design(1, antennas=1, elements=1, pilots=1, snr_db=0)
        with client.stream(design) as stream:
            assert stream.pilots == 1


def test_the_containers_health_check(server, proxy):
    command = json.loads(re.search(r"CMD (\[.*\])", (ROOT / "Dockerfile").read_text())[1])
    code = command[-1].replace(":8000", f":{server.port}")
    subprocess.run([sys.executable, "-c", code], check=True, timeout=10)


@pytest.mark.parametrize("shell", ["sh", "tcsh"])
def test_the_matlab_client_in_either_shell(server, proxy, program, tmp_path, shell):
    # MATLAB runs commands in the user's shell, and Octave always in sh.
    (tmp_path / "system.m").write_text(
        "function [status, output] = system(command)\n"
        "  file = fopen('command', 'w'); fputs(file, [command newline]); fclose(file);\n"
        f"  [status, output] = builtin('system', '{program(shell)} -f command');\nend\n"
    )
    script = (
        f"c = rispilot.Client('{server.url}', 'kernel_order', 'row', 'element_order', 'row',"
        "'timeout', 5);"
        "disp(c.design(1, 'antennas', 1, 'elements', 1, 'pilots', 3, 'snr_db', 0).pilots)"
    )
    command = [
        program("octave-cli"),
        "--no-init-file",
        "--path",
        ROOT / "clients/matlab",
        "--eval",
        script,
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.split() == ["3"] and (tmp_path / "command").exists(), done.stderr


def test_which_hosts_are_this_machine():
    assert all(
        map(is_this_machine, ["127.1", "::1", "::ffff:127.0.0.1", "0.0.0.0", "a.LOCALHOST."])
    )
    assert not any(map(is_this_machine, ["lab.example", "localhost.example", "192.0.2.1", ""]))
