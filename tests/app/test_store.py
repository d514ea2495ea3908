"""One set of tests for SQLite, Redis and Redis Cluster."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from rispilot.app.errors import RecordError
from rispilot.app.store import records
from rispilot.app.store import redis as redis_store
from rispilot.app.store import sqlite as sqlite_store
from rispilot.app.store.base import Commit, Head, LinkDump, Snapshot
from tests.support.servers import redis_cluster

START = Head("one", 0)


@pytest.fixture(scope="module")
def cluster(program, tmp_path_factory):
    program("redis-server")
    with redis_cluster(tmp_path_factory.mktemp("cluster")) as nodes:
        yield nodes


@pytest.fixture(params=["sqlite", "redis", "cluster"])
def store(request, tmp_path, monkeypatch):
    monkeypatch.setattr(redis_store, "PAGE_BYTES", 10)  # Two of these tests' frames.
    if request.param == "sqlite":
        opened = sqlite_store.SqliteStore(tmp_path / "state.sqlite3")
    else:
        nodes = request.getfixturevalue(request.param)
        nodes = nodes if isinstance(nodes, list) else [nodes]
        for node in nodes:
            node.call("FLUSHALL")
        opened = redis_store.RedisStore(nodes[0].url)
    with closing(opened):
        assert opened.create_link("a", LinkDump(Snapshot(START, b"settings", b"", []), [], []))
        yield opened


def add_frames(store, count, window=3):
    for n in range(count):
        commit = Commit(
            b"frame%d" % n,
            b"state%d" % n,
            window,
            (f"id{n}", f"digest{n}"),
            (f"d{n}", b"design"),
            entry=b"entry%d" % n,
            summary=b"summary%d" % n,
        )
        assert store.commit("a", Head("one", n), commit)


def test_the_window_slides_and_a_reader_fetches_only_what_it_lacks(store):
    add_frames(store, 5)
    assert store.snapshot("a") == (
        Head("one", 5),
        b"settings",
        b"state4",
        [b"frame2", b"frame3", b"frame4"],
    )
    assert store.snapshot("a", Head("one", 4)).window == [b"frame4"]
    assert store.snapshot("a", Head("one", 5)).window == []
    assert len(store.snapshot("a", Head("other", 4)).window) == 3
    assert store.settings("a") == (Head("one", 5), b"settings")


def test_a_tail_keeps_the_checkpoint_and_its_window(store):
    add_frames(store, 4)
    for tail in (1, 2):
        assert store.commit("a", Head("one", 3 + tail), Commit(b"tail", b"", 3, tail=tail))
    assert store.snapshot("a")[2:] == (
        b"state3",
        [b"frame1", b"frame2", b"frame3", b"tail", b"tail"],
    )
    assert store.commit("a", Head("one", 6), Commit(b"last", b"state6", 3))
    assert store.snapshot("a")[2:] == (b"state6", [b"tail", b"tail", b"last"])


def test_a_rebuilt_checkpoint_never_replaces_a_later_one(store):
    add_frames(store, 2)
    for link, head in (("a", Head("one", 1)), ("a", Head("other", 2)), ("gone", Head("one", 2))):
        store.put_checkpoint(link, head, b"stale")
    assert (store.snapshot("a").checkpoint, store.links()) == (b"state1", ["a"])
    store.put_checkpoint("a", Head("one", 2), b"rebuilt")
    assert store.snapshot("a")[:3] == (Head("one", 2), b"settings", b"rebuilt")


def test_one_commit_wins_each_revision(store):
    with ThreadPoolExecutor(6) as pool:
        wins = list(
            pool.map(lambda n: store.commit("a", START, Commit(b"%d" % n, b"%d" % n, 3)), range(6))
        )
    assert sum(wins) == 1
    assert store.snapshot("a")[2:] == (b"%d" % wins.index(True), [b"%d" % wins.index(True)])
    assert not store.commit("a", Head("other", 1), Commit(b"x", b"x", 3))
    assert not store.commit("missing", START, Commit(b"x", b"x", 3))


def test_a_commit_needs_the_lineage_too(store):
    assert store.commit("a", START, Commit(b"", b"", 3, lineage="ours"))
    assert not store.commit("a", Head("one", 1, "lost"), Commit(b"", b"", 3))
    assert store.commit("a", Head("one", 1, "ours"), Commit(b"", b"", 3))


def test_a_head_knows_its_ancestors():
    heads = [START]
    for _ in range(40):
        heads.append(heads[-1].advanced())
    assert all(heads[later].descends_from(heads[k]) for k in (0, 5, 20) for later in (k, k + 9))
    assert not heads[4].descends_from(heads[5])
    other = heads[3].advanced().advanced()
    assert not any(head.descends_from(other) for head in heads)


def test_only_the_latest_frame_ids_are_kept(store, monkeypatch):
    for module in (sqlite_store, redis_store):
        monkeypatch.setattr(module, "FRAME_IDS_KEPT", 2)
    add_frames(store, 3)
    assert [store.frame_digest("a", f"id{n}") for n in range(3)] == [None, "digest1", "digest2"]


def test_history_is_bounded_and_the_summaries_come_at_once(store, monkeypatch):
    for module in (sqlite_store, redis_store):
        monkeypatch.setattr(module, "HISTORY_KEPT", 2)
    add_frames(store, 4)
    store.create_link("B", LinkDump(Snapshot(START, b"settings", b"", []), [], []))
    assert store.history("a") == ((b"entry2", b"entry3"), b"summary3")
    assert (store.history("B"), store.history("gone")) == (((), b""), None)
    assert store.standings() == [("B", START, b""), ("a", Head("one", 4), b"summary3")]
    assert (store.standings("a"), store.standings("gone")) == (store.standings()[1:], [])
    assert not store.commit("a", START, Commit(b"", b"", 3, entry=b"late"))
    assert store.dump_link("a").history == store.history("a")


def test_a_link_keeps_the_designs_last_made_or_used(store):
    add_frames(store, 2, window=1)
    assert store.get_link_design("a", "d0") == b"design"
    assert store.put_link_design("a", START, "new", b"newer", 2)
    assert [store.get_link_design("a", key) for key in ("d0", "d1", "new")] == [
        b"design",
        None,
        b"newer",
    ]
    assert not store.put_link_design("a", Head("other", 0), "late", b"x", 2)


def test_a_dump_restores_a_link_and_a_deleted_one_leaves_nothing(store):
    add_frames(store, 5)
    dump = store.dump_link("a")
    assert store.create_link("b", dump) and not store.create_link("b", dump)
    assert store.dump_link("b") == dump
    assert (store.links(), store.link_count()) == (["a", "b"], 2)
    assert store.delete_link("a") and not store.delete_link("a")
    assert store.links() == ["b"]
    assert (
        store.head("a")
        is store.history("a")
        is store.frame_digest("a", "id4")
        is store.get_link_design("a", "d4")
        is None
    )


def test_a_claim_lasts_until_its_owner_commits_or_it_expires(store):
    store.claim("a", "first", 5)
    store.claim("a", "second", 5)
    assert store.commit("a", Head("one", 0, claim="second"), Commit(b"", b"", 3))
    assert store.head("a").claim == "first"
    assert store.commit("a", Head("one", 1, claim="first"), Commit(b"", b"", 3))
    store.claim("a", "third", 5)
    store.release("a", "second")
    assert store.head("a").claim == "third"
    store.release("a", "third")
    assert store.head("a").claim == ""
    store.claim("a", "brief", 0.01)
    time.sleep(0.05)
    assert store.head("a").claim == ""


def test_the_least_recently_used_design_makes_room(store):
    for key in "xxy":
        store.put_design(key, key.encode() * 100, 250)
    assert store.touch_design("x")
    store.put_design("z", b"z" * 100, 250)
    assert [store.get_design(key) for key in "xyz"] == [b"x" * 100, None, b"z" * 100]
    assert store.head("a") == START


def test_an_unused_design_expires(store, monkeypatch):
    for module in (sqlite_store, redis_store):
        monkeypatch.setattr(module, "DESIGN_SECONDS", 1)
    store.put_design("x", b"x", 100)
    time.sleep(1.1)
    assert store.get_design("x") is None


def test_a_record_round_trips_and_any_damage_shows(rng):
    tree = {
        "text": "é",
        "inner": {"array": rng.random((2, 3)).T + 1j, "scalar": np.array(4)},
        "list": [1, 2],
    }
    record = records.dump(tree)
    np.testing.assert_equal(records.load(record, "it"), tree)
    for place in range(6, len(record)):
        for damaged in (
            record[:place],
            record[:place] + bytes([record[place] ^ 1]) + record[place + 1 :],
        ):
            with pytest.raises(RecordError, match="damaged"):
                records.load(damaged, "it")
    with pytest.raises(RecordError, match=r"format 99.*Upgrade"):
        records.load(record[:4] + bytes([99]) + record[5:], "it")
