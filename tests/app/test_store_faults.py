"""Stores that are slow, lose their last frames, or are set up wrongly."""

import os
import socket
import tempfile
import threading
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest

from rispilot.app.errors import StoreSetupError
from rispilot.app.schemas.requests import LinkKernelRequest, PutLinkRequest, UpdateRequest
from rispilot.app.services.service import Service
from rispilot.app.settings import Limits
from rispilot.app.store import records, redis_connection
from rispilot.app.store import redis as redis_store
from rispilot.app.store.base import Commit, Head, LinkDump, Snapshot
from rispilot.app.store.redis import RedisStore
from rispilot.app.store.sqlite import SqliteStore
from tests.support.drills import small_frame
from tests.support.servers import free_port

EMPTY = LinkDump(Snapshot(Head("one", 0), b"settings", b"", []), [], [])


@contextmanager
def slow_line(port, bytes_a_second):
    """Yield a port on loopback that reaches `port` at this rate."""

    def carry(source, sink):
        with suppress(OSError), source:
            while piece := source.recv(2**16):
                time.sleep(len(piece) / bytes_a_second)
                sink.sendall(piece)
            sink.shutdown(socket.SHUT_RDWR)

    def accept():
        with suppress(OSError):
            while True:
                near, far = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=carry, args=ends, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield listener.getsockname()[1]


def test_a_large_link_travels_in_pages_and_a_large_record_gets_its_time(redis, monkeypatch):
    monkeypatch.setattr(redis_connection, "TIMEOUT_SECONDS", 0.5)
    window = [bytes([n]) * 2**20 for n in range(40)]
    designs = [(f"d{n}", frame) for n, frame in enumerate(window[:9])]
    dump = LinkDump(
        Snapshot(Head("one", 50), b"settings", bytes(2**26), window), [("i", "d")], designs
    )
    with (
        slow_line(redis.port, 2**26) as port,
        closing(RedisStore(f"redis://127.0.0.1:{port}")) as store,
    ):
        assert store.create_link("a", dump)
        redis.call("CONFIG", "RESETSTAT")
        assert store.dump_link("a") == dump
    assert redis.call("INFO", "commandstats")["cmdstat_evalsha"]["calls"] >= 10
    assert {redis.call("TTL", key) for key in redis.call("KEYS", "*")} == {-1}


@pytest.mark.parametrize("overtaken", [False, True])
def test_a_paged_read_is_of_one_instant_while_another_writes(redis, monkeypatch, overtaken):
    monkeypatch.setattr(redis_store, "PAGE_BYTES", 1)
    with closing(RedisStore(redis.url)) as store, closing(RedisStore(redis.url)) as writer:

        def write(count):
            for _ in range(count):
                head = writer.head("a")
                number = b"%d" % (head.frames + 1)
                writer.commit("a", head, Commit(number, number, 4, lineage=head.advanced().lineage))

        def interrupted(script, *arguments, **options):
            if script is redis_store.scripts.PAGE and bursts:
                write(bursts.pop())
            return run(script, *arguments, **options)

        writer.create_link("a", EMPTY)
        write(6)
        bursts, run = [3] if overtaken else [1, 1, 1], store._redis.run
        monkeypatch.setattr(store._redis, "run", interrupted)
        snapshot, last = store.snapshot("a"), 9 if overtaken else 6
    assert (snapshot.head.frames, snapshot.checkpoint) == (last, b"%d" % last)
    assert snapshot.window == [b"%d" % n for n in range(last - 3, last + 1)]


def send(service, number):
    return service.perform(UpdateRequest(link="a", **small_frame(number)))


def kernel(service):
    return service.perform(LinkKernelRequest(link="a")).kernel["dense"]


def replicas(store, **settings):
    first, second = Service(store, Limits()), Service(store, Limits())
    first.perform(PutLinkRequest(link="a", antennas=2, elements=[2, 3], **settings))
    return first, second


@pytest.mark.parametrize("caught_up_with", [(7, 8), (7, 8, 9)])
def test_a_replica_notices_that_the_store_lost_frames_and_got_others(caught_up_with):
    with closing(SqliteStore(None)) as store:
        stale, other = replicas(store)
        send(stale, 0)
        before = store.dump_link("a")
        send(stale, 1)
        send(stale, 2)
        store.delete_link("a")
        store.create_link("a", before)
        for number in caught_up_with:
            send(other, number)
        fresh = Service(store, Limits())
        kernels = [kernel(service) for service in (stale, fresh)]
        assert np.array_equal(*kernels)
        dump = store.dump_link("a")
        after_stale = send(stale, 4).channel, kernel(stale)
        store.delete_link("a")
        store.create_link("a", dump)
        after_fresh = send(fresh, 4).channel, kernel(fresh)
        np.testing.assert_equal(after_stale, after_fresh)


def checkpointed_at(store):
    return records.load(store.snapshot("a").checkpoint, "it")["frames"]


@pytest.mark.parametrize("window", [1, 5])
def test_a_reader_catches_up_exactly_from_a_rare_checkpoint(window):
    with closing(SqliteStore(None)) as store:
        (writer, follower), checkpoints = replicas(store, window=window), set()
        for number in range(20):
            send(writer, number)
            checkpoints.add(checkpointed_at(store))
            readers = [Service(store, Limits()), *[follower][: number % 3 == 0]]
            assert all(np.array_equal(kernel(reader), kernel(writer)) for reader in readers)
        assert len(checkpoints) < 6 and len(store.snapshot("a").window) < window + 8


def test_replicas_that_take_turns_never_learn_a_frame_twice():
    with closing(SqliteStore(None)) as store:
        both = replicas(store)
        for number in range(6):
            assert send(both[number % 2], number).frames == checkpointed_at(store)


def test_a_writer_that_finds_its_frame_counted_gives_up_its_claim(monkeypatch):
    with closing(SqliteStore(None)) as store:
        slow, quick = replicas(store)

        def overtaken(*arguments):
            monkeypatch.undo()
            send(quick, 0)
            return store.commit(*arguments)

        monkeypatch.setattr(store, "commit", overtaken)
        assert send(slow, 0).duplicate
        assert store.head("a").claim == ""


def test_sqlite_asks_macos_for_a_full_sync(tmp_path):
    with closing(SqliteStore(tmp_path / "state")) as store, store._transaction() as db:
        assert db.execute("PRAGMA fullfsync").fetchone() == (1,)


@contextmanager
def ordinary_user():
    """Root may write anything."""
    root = os.geteuid() == 0
    if root:
        os.seteuid(65534)
    try:
        yield
    finally:
        if root:
            os.seteuid(0)


@pytest.mark.parametrize("locked", [".", "state"])
def test_a_read_only_folder_or_file_is_named_and_can_be_mended(locked):
    with ordinary_user(), tempfile.TemporaryDirectory() as folder:
        store, path = SqliteStore(Path(folder, "state")), Path(folder, locked)
        store.ping()
        store.close()
        path.chmod(0o500)
        for call in (store.ping, lambda: store.create_link("a", EMPTY)):
            with pytest.raises(StoreSetupError, match="read-only"):
                call()
        for each in (path, *Path(folder).iterdir()):
            each.chmod(0o700)
        with closing(store):
            assert store.create_link("a", EMPTY)


def test_an_ordinary_managed_user_works(redis):
    redis.call("ACL", "SETUSER", "app", "on", ">a/b", "~rispilot:*", "+@all", "-@dangerous")
    with closing(RedisStore(redis.url.replace("//", "//app:a%2Fb@"))) as store:
        store.ping()
        assert send(replicas(store)[0], 0).frames == store.dump_link("a").snapshot.head.frames == 1
        store.put_design("x", b"x", 10)
        assert store.get_design("x") == b"x" and store.delete_link("a")
        assert "maxmemory-policy is unchecked" in store.caveats()[0]


@pytest.mark.parametrize(
    ("login", "path", "rules", "cause"),
    [
        ("app:sec/ret@", "", [], "%2F"),
        ("app:12#ret@", "", [], "%23"),
        ("app:12?ret@", "", [], "%3F"),
        ("app:wrong@", "", [], "user name or password"),
        ("app:secret@", "/99", [], "database number"),
        ("app:secret@", "?colour=red", [], "unknown or invalid"),
        ("app:secret@", "", ["-@scripting"], "may not run EVALSHA"),
        ("app:secret@", "", ["-@write"], "may not run a command"),
        ("app:secret@", "", ["resetkeys", "~other:*"], "use a key"),
    ],
)
def test_a_redis_that_will_never_work_says_why(redis, login, path, rules, cause):
    redis.call("ACL", "SETUSER", "app", "on", ">secret", "~*", "+@all", *rules)
    store = RedisStore(redis.url.replace("//", f"//{login}") + path)
    with closing(store), pytest.raises(StoreSetupError, match=cause) as caught:
        store.ping()
    assert "sec" not in str(caught.value) and "again" not in str(caught.value)


def test_a_read_only_redis_is_not_ready_until_it_is_the_primary(redis):
    with closing(RedisStore(redis.url)) as store:
        redis.call("REPLICAOF", "127.0.0.1", free_port())
        for call in (store.ping, lambda: store.create_link("a", EMPTY)):
            with pytest.raises(StoreSetupError, match="read-only replica"):
                call()
        redis.call("REPLICAOF", "NO", "ONE")
        store.ping()
