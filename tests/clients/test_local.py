"""What only `Local` promises. All else is tested on both transports, through `client`."""

import logging
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from rispilot import Client, InputError, LimitError, Local, RispilotError, ServiceError
from rispilot.app.store.sqlite import SqliteStore
from rispilot.core.designs import methods
from rispilot.core.estimators import estimator
from tests.support.cases import cdl_kernel, normal, sensing, textbook_gain
from tests.support.drills import SMALL, small_frame
from tests.support.servers import Server, clean_environment

KERNEL = cdl_kernel(2, (2, 3))
pytestmark = pytest.mark.filterwarnings("ignore::rispilot.RispilotWarning")


@pytest.fixture
def local():
    with Local() as opened:
        yield opened


def python(code, **variables):
    command = [sys.executable, "-c", code]
    return subprocess.run(
        command,
        env=clean_environment(**variables),
        capture_output=True,
        text=True,
        check=True,
        timeout=120,
    )


def test_both_transports_give_equal_results(local, server, rng):
    received, found = normal(rng, 3, 5), []
    with Client(server.url) as client:
        for each in (local, client):
            design = each.design(KERNEL.real, pilots=5, snr_db=10, phase_bits=1, **SMALL)
            link = each.create_link("equal", groups=[0, 0, 1, 2, 3, 4], ris_states=[1, -1], **SMALL)
            results = (
                design,
                each.estimate(design, received),
                link.update(design, received),
                link.info(),
            )
            found.append([vars(result) for result in results])
            link.delete()
    np.testing.assert_equal(*found)
    for ours, theirs in zip(*found, strict=True):
        for name, value in ours.items():
            assert type(value) is type(theirs[name])
            assert getattr(value, "dtype", None) == getattr(theirs[name], "dtype", None)


def test_no_array_is_shared_with_the_caller(local, rng):
    factor, received = normal(rng, 12, 3), normal(rng, 5)
    design = local.design({"factor": factor}, pilots=5, snr_db=10, **SMALL)
    link, frame = local.create_link("a", **SMALL), small_frame(0)
    update = link.update(**frame)

    def state():
        with local.stream(design) as stream:
            stream.send(received[0]).channel[:] = 0
            streamed = stream.send(received[1]).channel
        return (
            local.estimate(design, received, noise_variance=0.2).channel,
            streamed,
            link.kernel().copy(),
        )

    expected = textbook_gain(factor @ factor.conj().T, sensing(design), 0.2) @ received
    before = link.kernel().copy()
    for array in (
        factor,
        frame["received"],
        update.channel,
        link.kernel(),
    ):
        array[:] = 0
    estimate, streamed, kernel = state()
    assert np.allclose(estimate.ravel(), expected) and np.array_equal(kernel, before)
    with local.stream(design) as stream:
        assert np.allclose(streamed, stream.send(received[:2]).channel)


def test_the_process_is_left_as_it_was_found(local, monkeypatch):
    def surroundings():
        threads = [pool["num_threads"] for pool in threadpool_info()]
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        return threads, handlers, logging.root.handlers[:], np.geterr(), threading.active_count()

    inside, score = [], methods.score
    monkeypatch.setattr(
        methods, "score", lambda *a: (inside.append(surroundings()[0]), score(*a))[1]
    )
    with threadpool_limits(2):
        before = surroundings()
        local.design(KERNEL, pilots=5, snr_db=10, **SMALL)
        with pytest.raises(InputError):
            local.design(-KERNEL, pilots=5, snr_db=10, **SMALL)
        assert surroundings() == before
    assert set(inside[0]) == {1}


def test_a_design_is_factored_once(local, monkeypatch, rng):
    design = local.design(KERNEL, pilots=5, snr_db=10, **SMALL)
    monkeypatch.setattr(estimator, "posterior", None)
    assert local.estimate(design, normal(rng, 5)).channel.shape == (2, 6)
    with pytest.raises(ServiceError, match="rispilot failed") as caught:
        local.estimate(design, normal(rng, 5), noise_variance=0.2)
    assert caught.value.status == 500 and isinstance(caught.value.__cause__, TypeError)


def test_only_the_machine_limits_the_work(local):
    design = local.design(1, antennas=1, elements=1, pilots=1, snr_db=0)
    assert len(local.estimate(design, np.full((200_000, 1), 1j)).channel) == 200_000
    local.create_link("large", antennas=1, elements=2100, window=2500)
    with pytest.raises(LimitError, match="memory"):
        local.scenario_channels(antennas=1000, elements=(1000, 1000), frames=1000)


def test_a_folder_keeps_links_for_the_service_too(tmp_path):
    with Local(tmp_path / "new") as local:
        link = local.create_link("kept", **SMALL)
        link.update(**small_frame(0))
        kernel = link.kernel()
    with pytest.raises(RispilotError, match="closed"):
        link.info()
    with Server(tmp_path / "new", RISPILOT_POOL_SIZE=1) as server, Client(server.url) as client:
        assert np.array_equal(client.link("kept").kernel(), kernel)
        client.link("kept").update(**small_frame(1))
        with Local(str(tmp_path / "new")) as local:
            assert local.link("kept").update(**small_frame(2)).frames == 3


def test_importing_is_light_and_local_loads_no_server():
    code = "import sys, rispilot; print(*sys.modules); rispilot.Local(); print(*sys.modules)"
    bare, local = (set(line.split()) for line in python(code).stdout.splitlines())
    assert not bare & {"numpy", "httpx", "numba"}
    assert "numba" in local and not local & {"httpx", "fastapi", "redis", "matplotlib"}


def test_the_first_design_compiles_only_what_it_needs_and_says_so(tmp_path):
    code = (
        "import rispilot, numpy as np\n"
        "rispilot.Local().design(np.eye(4), antennas=2, elements=2, pilots=2, snr_db=0)"
    )
    first, second = (python(code, NUMBA_CACHE_DIR=tmp_path).stderr for _ in range(2))
    assert (first.count("compiling"), second) == (1, "")
    compiled = " ".join(path.name for path in tmp_path.rglob("*.nbc"))
    assert (
        compiled.count("fill") == 1 and "search" not in compiled and "raise_ratio" not in compiled
    )


def test_a_designs_patterns_are_plain_and_stay_what_its_id_names(client):
    design = client.design(KERNEL, antennas=2, elements=(2, 3), pilots=4, snr_db=10, phase_bits=1)
    for patterns in (design.combiners, design.phase_shifts, design.state_indices):
        assert patterns.flags.c_contiguous
        with pytest.raises(ValueError, match="read-only"):
            patterns[0] = 0
    with pytest.raises(InputError, match="must end in 2 x 6"):
        design.observe(np.ones((1, 6)))
    assert design.observe([[0] * 6] * 2).tolist() == [0] * 4


def test_a_link_stands_for_its_id(client, link_id):
    link = client.create_link(link_id, antennas=1, elements=2)
    assert client.beamform([[1, 1j]], link=link).gain_db == pytest.approx(20 * np.log10(2))
    for wrong in ("", "a/b"):
        with pytest.raises(InputError):
            client.create_link(wrong, antennas=1, elements=2)


def test_an_interrupt_at_any_moment_leaves_the_process_whole():
    code = """
import signal, numpy as np, rispilot, threadpoolctl
signal.signal(signal.SIGALRM, signal.default_int_handler)
local = rispilot.Local()
threadpoolctl.threadpool_limits(2)
threads = lambda: [library["num_threads"] for library in threadpoolctl.threadpool_info()]
before, interrupts = threads(), 0
for delay in [*np.arange(0.01, 0.2, 0.01), *np.linspace(1e-5, 5e-4, 300)]:
    try:
        signal.setitimer(0, delay)
        local.beamform(np.ones((2, 8)), antennas=2, elements=8)
        signal.setitimer(0, 0)
    except KeyboardInterrupt:
        interrupts += 1
gain_db = local.beamform([[2.0]], antennas=1, elements=1).gain_db
print(interrupts > 50, threads() == before, round(gain_db))
"""
    assert python(code).stdout.split() == ["True", "True", "6"]


def test_a_folder_is_not_used_across_a_fork(tmp_path):
    code = f"""
import os, rispilot
local = rispilot.Local({str(tmp_path)!r})
if os.fork():
    os.wait()
else:
    local.links()
"""
    assert "another process" in python(code).stderr


def test_a_design_that_cannot_be_scored_is_not_stored(local, monkeypatch):
    stored = []
    monkeypatch.setattr(SqliteStore, "put_design", lambda *arguments: stored.append(arguments))
    monkeypatch.setattr(estimator, "posterior", lambda *_: 1 / 0)
    with pytest.raises(ServiceError, match="stored nothing"):
        local.design(KERNEL, antennas=2, elements=6, pilots=4, snr_db=10, method="random")
    assert not stored


def test_an_interrupt_never_leaves_a_lock_held():
    code = """
import signal
from rispilot.core.locks import Lock
signal.signal(signal.SIGALRM, signal.default_int_handler)
locks = [Lock() for _ in range(2000)]
for lock in locks:
    try:
        signal.setitimer(0, 5e-5)
        while True:
            with lock.held():
                pass
    except KeyboardInterrupt:
        pass
print(sum(lock._lock.locked() for lock in locks))
"""
    assert python(code).stdout.split() == ["0"]
