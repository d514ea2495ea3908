import asyncio
import itertools
import json
import resource
import shutil
import signal
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import numpy as np
import psutil
import pytest

from rispilot import BusyError, Client, ConflictError, Local, RispilotError, StorageFullError
from rispilot.app.http.jobs import Job
from rispilot.app.http.pool import Pool
from rispilot.app.schemas.requests import BeamRequest
from rispilot.app.settings import Limits
from rispilot.app.store import records
from rispilot.core.cost import Cost
from rispilot.core.learners import AutoLearner
from tests.support.cases import DATA, ROOT
from tests.support.drills import SMALL, kill_while_writing, race, small_frame
from tests.support.servers import (
    COMMAND,
    Process,
    Server,
    clean_environment,
    redis_cluster,
    wait_until,
)

ONE = {"RISPILOT_POOL_SIZE": 1}
# The drills send made-up frames, which have no repeated pilot.
pytestmark = pytest.mark.filterwarnings("ignore:These patterns cannot tell noise")
SLOW = {"antennas": 4, "elements": (8, 8), "snr_db": 10, "pilots": 80, "method": "armo-paper"}


class Nginx(Process):
    """The compose file's proxy, pointed at local replicas."""

    def __init__(self, folder, program, replicas):
        super().__init__(folder)
        self.program, self.url = program, f"http://127.0.0.1:{self.port}"
        upstream = " ".join(f"server 127.0.0.1:{replica.port};" for replica in replicas)
        site = (
            (ROOT / "deploy/nginx.conf")
            .read_text()
            .replace("server rispilot:8000 resolve;", upstream)
        )
        site = site.replace("listen 8000", f"listen 127.0.0.1:{self.port}")
        paths = "".join(
            f"{kind}_temp_path {kind};"
            for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        (self.folder / "nginx.conf").write_text(
            f"daemon off; pid pid; events {{}} http {{ {paths} {site} }}"
        )

    def start(self):
        return self.launch([self.program, "-p", self.folder, "-c", "nginx.conf", "-e", "stderr"])

    def answers(self):
        return httpx.get(f"{self.url}/readyz").is_success


def test_two_replicas_count_each_frame_once_and_serve_behind_nginx(redis, program, tmp_path):
    with (
        Server(tmp_path / "a", REDIS_URL=redis.url, **ONE) as a,
        Server(tmp_path / "b", REDIS_URL=redis.url, **ONE) as b,
    ):
        assert race([a.url, b.url], 8, 6) == (24, list(range(1, 25)))
        with (
            Nginx(tmp_path / "nginx", program("nginx"), [a, b]) as proxy,
            Client(proxy.url) as client,
        ):
            design = client.design(
                np.eye(400), antennas=1, elements=400, pilots=2, snr_db=0, method="dft"
            )
            for _ in range(2):
                with client.stream(design) as stream:
                    assert stream.send([20j, 20]).frame_complete
            assert httpx.get(f"{proxy.url}/links", headers={"Origin": proxy.url}).is_success


def test_two_listeners_on_a_redis_cluster(program, tmp_path):
    program("redis-server")
    with (
        redis_cluster(tmp_path) as nodes,
        Server(tmp_path / "a", "--workers", "2", REDIS_URL=nodes[0].url, **ONE) as server,
    ):
        assert race([server.url] * 2, 4, 4) == (8, list(range(1, 9)))
        with Client(server.url) as client:
            for name in "abcdef":
                client.create_link(name, **SMALL).update(**small_frame(0))
            assert client.links() == list("abcdef")
            assert all(node.call("DBSIZE") for node in nodes)
            assert (
                'route="/kernel/update",status="200"} 22.0'
                in httpx.get(f"{server.url}/metrics").text
            )
            for node in nodes:
                node.kill()
                node.start()
            assert [client.link(name).update(**small_frame(1)).frames for name in "abcdef"] == [
                2
            ] * 6


def test_killing_the_service_loses_and_doubles_nothing(tmp_path):
    with Server(tmp_path, **ONE) as server:
        answered, lost, doubled = kill_while_writing(server.url, server, 2)
    assert answered > 2 and (lost, doubled) == (0, 0)


def test_redis_killed_hung_or_full(redis, tmp_path):
    with (
        Server(tmp_path / "a", REDIS_URL=redis.url, **ONE) as server,
        Client(server.url, retries=0) as client,
    ):
        assert kill_while_writing(server.url, redis, 3)[1:] == (0, 0)
        link = client.create_link("kept", **SMALL)
        link.update(**small_frame(0))

        redis.signal(signal.SIGSTOP)
        with pytest.raises(BusyError, match="Redis is not available"):
            link.update(**small_frame(1))
        assert [httpx.get(server.url + path).status_code for path in ("/healthz", "/readyz")] == [
            200,
            503,
        ]
        redis.signal(signal.SIGCONT)
        wait_until(server.answers)
        assert link.update(**small_frame(1)).frames == 2

        redis.call("CONFIG", "SET", "maxmemory", "1")
        with pytest.raises(StorageFullError, match="every link is as it was"):
            link.update(**small_frame(2))
        assert link.info().frames == 2 and link.kernel().any()
        redis.call("CONFIG", "SET", "maxmemory", "1gb", "maxmemory-policy", "allkeys-lru")
        assert link.update(**small_frame(2)).frames == 3
        with pytest.raises(ConflictError, match="would lose links"):
            client.create_link("doomed", **SMALL)


def test_a_full_disk_leaves_links_intact(tmp_path):
    with Server(tmp_path, **ONE) as server, Client(server.url, retries=0) as client:
        link, worker = client.create_link("kept", **SMALL), server.processes()[1]
        link.update(**small_frame(0))
        size = (tmp_path / "rispilot.sqlite3-wal").stat().st_size
        worker.rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
        with pytest.raises(StorageFullError, match="disk is full"):
            link.update(**small_frame(1))
        assert link.info().frames == 1
        worker.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        assert link.update(**small_frame(1)).frames == 2


def test_a_dead_pool_process_is_replaced_and_sigterm_finishes_work(tmp_path):
    with (
        Server(tmp_path, **ONE) as server,
        Client(server.url, retries=0) as client,
        ThreadPoolExecutor(1) as pool,
    ):
        doomed = start_slow_design(pool, client, server)
        server.processes()[1].kill()
        with pytest.raises(BusyError, match="died"):
            doomed.result()
        wait_until(server.answers)
        finishing, worker = start_slow_design(pool, client, server), server.processes()[1]
        server.signal(signal.SIGTERM)
        assert finishing.result().pilots == 80
        server.process.wait(20)
        time.sleep(0.1)
        assert not worker.is_running()


def test_a_bad_record_harms_its_own_link_alone(tmp_path):
    changes = {
        "damaged": ("frames", b"rubbish"),
        "newer": ("settings", records.dump({})[:4] + b"\x09" + records.dump({})[5:]),
        "retagged": ("checkpoints", records.dump({"tag": "another-learner", "state": {}})),
        "torn": ("checkpoints", b"rubbish"),
    }
    with Server(tmp_path, **ONE) as server, Client(server.url) as client:
        for name in (*changes, "sound"):
            link = client.create_link(name, **SMALL)
            for number in range(3):
                link.update(**small_frame(number))
        learned = link.kernel()
        server.kill()
        with closing(sqlite3.connect(tmp_path / "rispilot.sqlite3")) as store, store:
            for name, (table, record) in changes.items():
                store.execute(f"UPDATE {table} SET record = ? WHERE link = ?", (record, name))
        server.start()
        for name, message in (("damaged", "link damaged is damaged"), ("newer", "format 9")):
            with pytest.raises(ConflictError, match=message):
                client.link(name).update(**small_frame(3))
            client.link(name).delete()
        for name in ("retagged", "torn", "sound"):
            assert np.allclose(client.link(name).kernel(), learned)


@pytest.mark.parametrize(("seconds", "replayed"), [(120, 6), (2, 3)])
def test_a_link_is_rebuilt_once_and_within_the_time_limit(tmp_path, monkeypatch, seconds, replayed):
    with Local(tmp_path) as local:
        link = local.create_link("old", **SMALL)
        for number in range(6):
            link.update(**small_frame(number))
    with closing(sqlite3.connect(tmp_path / "rispilot.sqlite3")) as store, store:
        stale = records.dump({"tag": "auto-1", "state": {}})
        store.execute("UPDATE checkpoints SET record = ?", (stale,))
    learned, learn = [], AutoLearner.learn
    monkeypatch.setattr(AutoLearner, "learn", lambda *both: learned.append(1) or learn(*both))
    monkeypatch.setattr("rispilot.app.services.stored.links.frame_cost", lambda *_: Cost(0.15))
    monkeypatch.setenv("RISPILOT_MAX_SECONDS", str(seconds))
    kernels = []
    for _ in range(2):
        with Local(tmp_path) as local:
            kernels.append(local.link("old").kernel())
            assert (len(learned), local.link("old").info().frames_in_window) == (replayed, 6)
    assert np.array_equal(*kernels)


def links_command(*arguments, **variables):
    command = [COMMAND, "links", *map(str, arguments)]
    return subprocess.run(
        command, env=clean_environment(**variables), capture_output=True, text=True
    )


def assert_format_1_opens(url):
    with Client(url) as client:
        link = client.link("first")
        assert (link.info().frames, link.info().window, link.info().phase_bits) == (5, 4, 1)
        one_bit = small_frame(9) | {"phase_shifts": np.ones((5, 6))}
        with pytest.raises(ConflictError, match="already counted"):
            link.update(**one_bit | {"frame": 2})
        assert link.update(**one_bit).frames == 6
        assert link.kernel().shape == (14, 14)


def test_a_store_of_format_1_opens_and_moves_to_redis_and_back(redis, tmp_path):
    old, new, backup = tmp_path / "old", tmp_path / "new", tmp_path / "backup"
    with_design = Server(old, **ONE)
    shutil.copy(DATA / "format1.sqlite3", old / "rispilot.sqlite3")
    with closing(sqlite3.connect(old / "rispilot.sqlite3")) as store, store:
        (design_id,) = store.execute(
            "UPDATE designs SET used = ? RETURNING key", (time.time(),)
        ).fetchone()
    with with_design, Client(with_design.url) as client:
        assert_format_1_opens(with_design.url)
        # Identity kernel, noise 1, and the one pattern [1, -1]: the gain is 1 / 3.
        assert np.allclose(client.estimate(design_id, [3.0]).channel, [[1, -1]])

    for _ in range(2):
        assert links_command("import", DATA / "format1.links", REDIS_URL=redis.url).returncode == 0
    assert links_command("export", backup, REDIS_URL=redis.url).returncode == 0
    assert "another state" in links_command("import", backup, RISPILOT_DATA_DIR=old).stderr
    assert links_command("import", backup, RISPILOT_DATA_DIR=new).returncode == 0
    with Server(new, **ONE) as server:
        assert_format_1_opens(server.url)


@pytest.mark.filterwarnings("ignore:The pilots' moduli")
def test_a_store_and_a_backup_of_format_2_open(tmp_path):
    stored, restored = Server(tmp_path / "stored", **ONE), tmp_path / "restored"
    shutil.copy(DATA / "format2.sqlite3", tmp_path / "stored" / "rispilot.sqlite3")
    with closing(sqlite3.connect(tmp_path / "stored" / "rispilot.sqlite3")) as store, store:
        (design_id,) = store.execute(
            "UPDATE designs SET used = ? RETURNING key", (time.time(),)
        ).fetchone()
    assert (
        links_command("import", DATA / "format2.links", RISPILOT_DATA_DIR=restored).returncode == 0
    )
    with stored, Client(stored.url) as served, Local(restored) as local:
        # Two digital antennas, an identity kernel, noise 1 and the one pattern [1, -1].
        assert np.allclose(served.estimate(design_id, [3, 6j]).channel, [[1, -1], [2j, -2j]])
        for client, (name, chains) in itertools.product(
            (served, local), (("hybrid", 2), ("digital", 3))
        ):
            link = client.link(name)
            assert (link.info().frames, link.info().rf_chains) == (3, chains)
            assert link.update(link.design(4), np.full((4, chains), 1j)).frames == 4


def test_a_store_and_a_backup_of_format_3_keep_their_times_and_bands(tmp_path):
    stored, restored = tmp_path / "stored", tmp_path / "restored"
    stored.mkdir()
    shutil.copy(DATA / "format3.sqlite3", stored / "rispilot.sqlite3")
    assert not links_command(
        "import", DATA / "format3.links", RISPILOT_DATA_DIR=restored
    ).returncode
    for folder in (stored, restored):
        with Local(folder) as local:
            # The channel [1, exp(20j (t - 100))] was seen at twelve uneven times up to 100.14.
            beam = local.link("timed").beamform(time=100.17)
            turn = beam.phase_shifts[0] / beam.phase_shifts[1]
            assert turn == pytest.approx(np.exp(3.4j), abs=0.2)
            # The channel [1, j] was seen twelve times, 250 ns late, at -1, 0 and 1 MHz.
            taps = local.link("band").kernel()["taps"]
            strongest = max(taps, key=lambda tap: tap["kernel"].trace().real)
            assert strongest["delay"] == pytest.approx(1e-6 / 3)
            assert np.sign(strongest["kernel"][1, 0]) == pytest.approx(1j, abs=0.1)
    with closing(sqlite3.connect(stored / "rispilot.sqlite3")) as store, store:
        touched = store.execute("UPDATE designs SET used = ? RETURNING key", (time.time(),))
        (design_id,) = touched.fetchone()
    with Local(stored) as local:
        # One element, one tap of power 1 at 250 ns, noise 1, the same band and the pattern [1].
        found = local.estimate(design_id, [[4j], [0], [0]]).channel
        assert np.allclose(found.ravel(), [1j, 1, -1j])


@pytest.mark.filterwarnings("ignore::rispilot.RispilotWarning")
def test_a_store_of_format_5_replays_the_frames_after_its_checkpoint(tmp_path):
    shutil.copy(DATA / "format5.sqlite3", tmp_path / "rispilot.sqlite3")
    with Local(tmp_path) as local:
        # The channel [1, j] was seen five times, and only the first frame has a checkpoint.
        link = local.link("tail")
        assert (link.info().frames, link.info().frames_in_window) == (5, 2)
        assert link.beamform().gain_db == pytest.approx(6, abs=1)
        assert link.history().frames.size == 0 and local.overview()[0]["frames"] == 5
        link.update(link.design(2), [1j, 1])
        assert link.history().frames.tolist() == [6]


def test_a_store_and_a_backup_of_format_6_keep_their_history(tmp_path):
    shutil.copy(DATA / "format6.sqlite3", tmp_path / "rispilot.sqlite3")
    restored = tmp_path / "restored"
    assert not links_command(
        "import", DATA / "format6.links", RISPILOT_DATA_DIR=restored
    ).returncode
    for folder in (tmp_path, restored):
        with Local(folder) as local:
            # The channel [1, j] was seen three times at 20 dB; the second frame lost a pilot.
            history = local.link("watched").history()
            assert history.frames.tolist() == [1, 2, 3] and "zeros" in history.warnings[1][0]
            assert history.snr_db[0] == pytest.approx(20, abs=0.2)
            assert local.overview()[0]["warned_frame"] == 2


def start_slow_design(pool, client, server):
    future = pool.submit(client.design, {"scenario": {}}, **SLOW)
    wait_until(lambda: "rispilot_requests_in_flight 2" in httpx.get(f"{server.url}/metrics").text)
    return future


@pytest.mark.parametrize("workers", ["1", "2"])
def test_a_second_ctrl_c_stops_at_once_and_quietly(tmp_path, workers):
    with (
        Server(tmp_path, "--workers", workers, **ONE) as server,
        Client(server.url, retries=0) as client,
        ThreadPoolExecutor(1) as pool,
    ):
        cut_short, processes = start_slow_design(pool, client, server), server.processes()
        for _ in range(2):
            server.signal(signal.SIGINT)
            time.sleep(0.15)
        server.process.wait(20)
        # Uvicorn's supervisor may end a listener before it has said why.
        with pytest.raises(BusyError if workers == "1" else RispilotError):
            cut_short.result()
        assert not psutil.wait_procs(processes, 5)[1]
    assert "Traceback" not in server.log.read_text()


def test_the_pool_needs_no_subprocess_support_from_its_event_loop(tmp_path, monkeypatch):
    """Windows gives several listeners such a loop."""

    class Plain(asyncio.SelectorEventLoop):
        async def _make_subprocess_transport(self, *_, **__):
            raise NotImplementedError

    async def serve_one():
        pool = Pool(1, Limits())
        pool.start()
        try:
            job = Job(BeamRequest, b'{"antennas": 1, "elements": 1, "channel": 10}')
            return await asyncio.wait_for(pool.run(job), 60)
        finally:
            await pool.stop()

    monkeypatch.setenv("RISPILOT_DATA_DIR", str(tmp_path))
    with asyncio.Runner(loop_factory=Plain) as runner:
        assert json.loads(runner.run(serve_one()).body)["gain_db"] == 20


def test_a_lasting_fault_is_named_at_the_start_and_by_readyz(redis, tmp_path):
    server = Server(tmp_path / "a", REDIS_URL=redis.url.replace("//", "//:sec/ret@"), **ONE)
    server.answers = lambda: httpx.get(f"{server.url}/healthz").is_success
    with server:
        for path in ("/readyz", "/links"):
            answer = httpx.get(server.url + path)
            assert answer.status_code == 503 and "%2F" in answer.text
    assert "%2F" in server.log.read_text() and "sec/" not in server.log.read_text()
