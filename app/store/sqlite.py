"""State in one SQLite file, which several processes may share."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rispilot.app.errors import (
    RecordError,
    StoreAwayError,
    StoreFullError,
    StoreSetupError,
    TooLargeError,
)
from rispilot.app.store.base import (
    DESIGN_SECONDS,
    FRAME_IDS_KEPT,
    HISTORY_KEPT,
    Commit,
    Head,
    History,
    LinkDump,
    Snapshot,
    Standing,
    Store,
)
from rispilot.core.locks import Lock

# Records sit apart from the columns that change often, as SQLite rewrites whole rows.
_SCHEMA = """
CREATE TABLE IF NOT EXISTS designs (
    key TEXT PRIMARY KEY, used REAL NOT NULL, size INTEGER NOT NULL);
CREATE INDEX IF NOT EXISTS designs_by_use ON designs (used, size);
CREATE TABLE IF NOT EXISTS design_records (
    key TEXT PRIMARY KEY REFERENCES designs ON DELETE CASCADE, record BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS links (
    link TEXT PRIMARY KEY, generation TEXT NOT NULL, frames INTEGER NOT NULL,
    claim TEXT NOT NULL DEFAULT '', claim_ends REAL NOT NULL DEFAULT 0,
    lineage TEXT NOT NULL DEFAULT '');
CREATE TABLE IF NOT EXISTS settings (
    link TEXT PRIMARY KEY REFERENCES links ON DELETE CASCADE, record BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS checkpoints (
    link TEXT PRIMARY KEY REFERENCES links ON DELETE CASCADE, record BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS frames (
    link TEXT REFERENCES links ON DELETE CASCADE, number INTEGER, record BLOB NOT NULL,
    PRIMARY KEY (link, number));
CREATE TABLE IF NOT EXISTS history (
    link TEXT REFERENCES links ON DELETE CASCADE, number INTEGER, record BLOB NOT NULL,
    PRIMARY KEY (link, number)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS summaries (
    link TEXT PRIMARY KEY REFERENCES links ON DELETE CASCADE, record BLOB NOT NULL) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS frame_ids (
    link TEXT REFERENCES links ON DELETE CASCADE, number INTEGER, key TEXT NOT NULL,
    digest TEXT NOT NULL, PRIMARY KEY (link, number), UNIQUE (link, key)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS link_designs (
    link TEXT REFERENCES links ON DELETE CASCADE, key TEXT, used INTEGER NOT NULL,
    record BLOB NOT NULL, PRIMARY KEY (link, key));
CREATE INDEX IF NOT EXISTS link_designs_by_use ON link_designs (link, used);
"""
_NEXT_USE = "(SELECT coalesce(max(used), 0) + 1 FROM link_designs WHERE link = :link)"
_RELEASE = "UPDATE links SET claim_ends = 0 WHERE link = ? AND claim = ?"
_BUSY_SECONDS = 5.0


class SqliteStore(Store):
    """One connection, used by one thread at a time. Without a path, state lives in memory."""

    def __init__(self, path: Path | None) -> None:
        self._path, self._lock = path, Lock()
        self._connection: sqlite3.Connection | None = None

    def ping(self) -> None:
        self.link_count()
        if self._path is None:
            return
        # A trial write would queue behind every commit.
        for path in (self._path.parent, *self._path.parent.glob(f"{self._path.name}*")):
            if not os.access(path, os.W_OK, effective_ids=os.name == "posix") and path.exists():
                raise _read_only()

    def close(self) -> None:
        with self._lock.held():
            if self._connection is not None:
                self._connection.close()
            self._connection = None

    def put_design(self, key: str, record: bytes, budget: int) -> None:
        with self._transaction("write") as db:
            now = time.time()
            db.execute("DELETE FROM designs WHERE key = ? OR used < ?", (key, now - DESIGN_SECONDS))
            excess = (
                db.execute("SELECT total(size) FROM designs").fetchone()[0] + len(record) - budget
            )
            while excess > 0 and (
                oldest := db.execute(
                    "SELECT key, size FROM designs ORDER BY used LIMIT 1"
                ).fetchone()
            ):
                db.execute("DELETE FROM designs WHERE key = ?", oldest[:1])
                excess -= oldest[1]
            db.execute("INSERT INTO designs VALUES (?, ?, ?)", (key, now, len(record)))
            db.execute("INSERT INTO design_records VALUES (?, ?)", (key, record))

    def get_design(self, key: str) -> bytes | None:
        if not self.touch_design(key):
            return None
        with self._transaction() as db:
            return _blob(db, "SELECT record FROM design_records WHERE key = ?", key)

    def touch_design(self, key: str) -> bool:
        now = time.time()
        live = {"key": key, "now": now, "oldest": now - DESIGN_SECONDS}
        # Reading must go on when the disk is full.
        with suppress(StoreFullError), self._transaction("write") as db:
            db.execute("UPDATE designs SET used = :now WHERE key = :key AND used >= :oldest", live)
        with self._transaction() as db:
            found = db.execute("SELECT 1 FROM designs WHERE key = :key AND used >= :oldest", live)
            return found.fetchone() is not None

    def create_link(self, link: str, dump: LinkDump) -> bool:
        head, settings, checkpoint, window = dump.snapshot
        with self._transaction("durable") as db:
            if _head(db, link) is not None:
                return False
            db.execute(
                "INSERT INTO links (link, generation, frames, lineage) VALUES (?, ?, ?, ?)",
                (link, *head.revision),
            )
            db.execute("INSERT INTO settings VALUES (?, ?)", (link, settings))
            db.execute("INSERT INTO checkpoints VALUES (?, ?)", (link, checkpoint))
            for number, frame in enumerate(window, head.frames - len(window) + 1):
                db.execute("INSERT INTO frames VALUES (?, ?, ?)", (link, number, frame))
            _add_history(db, link, head.frames, dump.history)
            for frame_id in dump.frame_ids:
                _add_frame_id(db, link, *frame_id)
            for key, record in dump.designs:
                _add_design(db, link, key, record, len(dump.designs))
            return True

    def delete_link(self, link: str) -> bool:
        with self._transaction("durable") as db:
            return db.execute("DELETE FROM links WHERE link = ?", (link,)).rowcount > 0

    def links(self) -> list[str]:
        with self._transaction() as db:
            return [link for (link,) in db.execute("SELECT link FROM links ORDER BY link")]

    def link_count(self) -> int:
        with self._transaction() as db:
            return int(db.execute("SELECT count(*) FROM links").fetchone()[0])

    def head(self, link: str) -> Head | None:
        with self._transaction() as db:
            return _head(db, link)

    def settings(self, link: str) -> tuple[Head, bytes] | None:
        with self._transaction() as db:
            head = _head(db, link)
            return head and (
                head,
                _blob(db, "SELECT record FROM settings WHERE link = ?", link) or b"",
            )

    def snapshot(self, link: str, known: Head | None = None) -> Snapshot | None:
        with self._transaction() as db:
            return _snapshot(db, link, known)

    def standings(self, link: str | None = None) -> list[Standing]:
        query = "SELECT link, generation, frames, lineage, coalesce(record, x'')"
        query += " FROM links LEFT JOIN summaries USING (link)"
        query += " ORDER BY link" if link is None else " WHERE link = :link"
        with self._transaction() as db:
            rows = db.execute(query, {"link": link}).fetchall()
        return [Standing(name, Head(*head), _bytes(summary)) for name, *head, summary in rows]

    def history(self, link: str) -> History | None:
        with self._transaction() as db:
            return _head(db, link) and _history(db, link)

    def dump_link(self, link: str) -> LinkDump | None:
        with self._transaction() as db:
            snapshot = _snapshot(db, link, None)
            ids = "SELECT key, digest FROM frame_ids WHERE link = ? ORDER BY number"
            designs = "SELECT key, record FROM link_designs WHERE link = ? ORDER BY used"
            return snapshot and LinkDump(
                snapshot,
                db.execute(ids, (link,)).fetchall(),
                db.execute(designs, (link,)).fetchall(),
                _history(db, link),
            )

    def frame_digest(self, link: str, key: str) -> str | None:
        with self._transaction() as db:
            query = "SELECT digest FROM frame_ids WHERE link = ? AND key = ?"
            return next((str(row[0]) for row in db.execute(query, (link, key)).fetchall()), None)

    def commit(self, link: str, head: Head, commit: Commit) -> bool:
        with self._transaction("durable") as db:
            advance = "UPDATE links SET frames = frames + 1, lineage = ?"
            advance += " WHERE link = ? AND generation = ? AND frames = ? AND lineage = ?"
            if not db.execute(advance, (commit.lineage, link, *head.revision)).rowcount:
                return False
            number = head.frames + 1
            db.execute(_RELEASE, (link, head.claim))
            outdated = number - commit.window - commit.tail
            db.execute("DELETE FROM frames WHERE link = ? AND number <= ?", (link, outdated))
            db.execute("INSERT INTO frames VALUES (?, ?, ?)", (link, number, commit.frame))
            if not commit.tail:
                db.execute("REPLACE INTO checkpoints VALUES (?, ?)", (link, commit.checkpoint))
            _add_history(db, link, number, History((commit.entry,), commit.summary))
            if commit.frame_id is not None:
                _add_frame_id(db, link, *commit.frame_id)
            if commit.design is not None:
                _add_design(db, link, *commit.design, 2 * commit.window)
            return True

    def put_checkpoint(self, link: str, head: Head, record: bytes) -> None:
        with self._transaction("write") as db:
            if (present := _head(db, link)) is not None and present.revision == head.revision:
                db.execute("REPLACE INTO checkpoints VALUES (?, ?)", (link, record))

    def claim(self, link: str, token: str, seconds: float) -> None:
        with self._transaction("write") as db:
            now = time.time()
            take = "UPDATE links SET claim = ?, claim_ends = ? WHERE link = ? AND claim_ends < ?"
            db.execute(take, (token, now + seconds, link, now))

    def release(self, link: str, token: str) -> None:
        with self._transaction("write") as db:
            db.execute(_RELEASE, (link, token))

    def put_link_design(self, link: str, head: Head, key: str, record: bytes, keep: int) -> bool:
        with self._transaction("write") as db:
            present = _head(db, link)
            if present is None or present.generation != head.generation:
                return False
            _add_design(db, link, key, record, keep)
            return True

    def get_link_design(self, link: str, key: str) -> bytes | None:
        with suppress(StoreFullError), self._transaction("write") as db:
            touch = f"UPDATE link_designs SET used = {_NEXT_USE} WHERE link = :link AND key = :key"
            db.execute(f"{touch} AND used + 1 < {_NEXT_USE}", {"link": link, "key": key})
        with self._transaction() as db:
            return _blob(
                db, "SELECT record FROM link_designs WHERE link = ? AND key = ?", link, key
            )

    @contextmanager
    def _transaction(self, kind: str = "read") -> Iterator[sqlite3.Connection]:
        """A `write` survives a crash of the service; a `durable` one also a loss of power."""
        try:
            with self._lock.held():
                db = self._connection = self._connection or self._connect()
                if kind != "read":
                    db.execute(f"PRAGMA synchronous = {'FULL' if kind == 'durable' else 'NORMAL'}")
                with db:
                    db.execute("BEGIN" if kind == "read" else "BEGIN IMMEDIATE")
                    yield db
        except sqlite3.Error as error:
            translated = _translated(error)
            if isinstance(translated, StoreSetupError):
                self.close()  # A file that was opened read-only stays so until it is opened again.
            raise translated from error
        except OSError as error:
            raise StoreSetupError(
                f"The data folder cannot be made ({error.strerror}). "
                "Check data_dir or RISPILOT_DATA_DIR."
            ) from error

    def _connect(self) -> sqlite3.Connection:
        if self._path is not None:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        db = sqlite3.connect(
            self._path or ":memory:",
            timeout=_BUSY_SECONDS,
            isolation_level=None,
            check_same_thread=False,
        )
        try:
            # Without fullfsync, macOS leaves a synced commit in the drive's own cache.
            db.executescript(
                "PRAGMA page_size = 16384; PRAGMA journal_mode = WAL; PRAGMA foreign_keys = ON;"
                "PRAGMA journal_size_limit = 67108864; PRAGMA secure_delete = OFF;"
                "PRAGMA fullfsync = ON;" + _SCHEMA
            )
            _add_lineage(db)
        except sqlite3.Error:
            db.close()
            raise
        return db


def _add_lineage(db: sqlite3.Connection) -> None:
    """Bring a file of release 0.1.0 up to date, unless another process gets there first."""
    query = "SELECT 1 FROM pragma_table_info('links') WHERE name = 'lineage'"
    if db.execute(query).fetchall():
        return
    db.execute("BEGIN IMMEDIATE")
    with db:
        if not db.execute(query).fetchall():
            db.execute("ALTER TABLE links ADD COLUMN lineage TEXT NOT NULL DEFAULT ''")


def _read_only() -> StoreSetupError:
    return StoreSetupError(
        "The data folder or its SQLite file is read-only, or cannot be opened. Give this user "
        "permission to write both, or choose another RISPILOT_DATA_DIR."
    )


def _translated(error: sqlite3.Error) -> Exception:
    name = getattr(error, "sqlite_errorname", "")
    if name in ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE"):
        return StoreFullError(
            "The disk is full, so nothing was stored and every link is as it was. "
            "Free space in RISPILOT_DATA_DIR, then send the request again."
        )
    if name == "SQLITE_TOOBIG":
        return TooLargeError("SQLite holds no record over 1 GB. Give the kernel in a smaller form.")
    if name.startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_PERM")):
        return _read_only()
    if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
        return RecordError("The SQLite file is damaged. Restore it from a backup.")
    return StoreAwayError(f"The SQLite file cannot be used now ({error}). Try again shortly.")


def _blob(db: sqlite3.Connection, query: str, *parameters: str) -> bytes | None:
    row = db.execute(query, parameters).fetchone()
    return None if row is None else _bytes(row[0])


def _bytes(value: object) -> bytes:
    """A column takes any type, and anything but bytes is a damaged record."""
    return value if isinstance(value, bytes) else b"?"


def _head(db: sqlite3.Connection, link: str) -> Head | None:
    query = "SELECT generation, frames, lineage, CASE WHEN claim_ends > ? THEN claim ELSE '' END"
    row = db.execute(f"{query} FROM links WHERE link = ?", (time.time(), link)).fetchone()
    return None if row is None else Head(*row)


def _snapshot(db: sqlite3.Connection, link: str, known: Head | None) -> Snapshot | None:
    head = _head(db, link)
    if head is None:
        return None
    after = known.frames if known is not None and known.generation == head.generation else 0
    query = "SELECT record FROM frames WHERE link = ? AND number > ? ORDER BY number"
    return Snapshot(
        head,
        _blob(db, "SELECT record FROM settings WHERE link = ?", link) or b"",
        _blob(db, "SELECT record FROM checkpoints WHERE link = ?", link) or b"",
        [_bytes(record) for (record,) in db.execute(query, (link, after))],
    )


def _history(db: sqlite3.Connection, link: str) -> History:
    entries = db.execute("SELECT record FROM history WHERE link = ? ORDER BY number", (link,))
    return History(
        tuple(_bytes(record) for (record,) in entries),
        _blob(db, "SELECT record FROM summaries WHERE link = ?", link) or b"",
    )


def _add_history(db: sqlite3.Connection, link: str, last: int, history: History) -> None:
    """Append entries, of which the final one is for the frame numbered `last`."""
    db.execute("DELETE FROM history WHERE link = ? AND number <= ?", (link, last - HISTORY_KEPT))
    for number, entry in enumerate(history.entries, last - len(history.entries) + 1):
        db.execute("REPLACE INTO history VALUES (?, ?, ?)", (link, number, entry))
    db.execute("REPLACE INTO summaries VALUES (?, ?)", (link, history.summary))


def _add_frame_id(db: sqlite3.Connection, link: str, key: str, digest: str) -> None:
    last = (
        db.execute("SELECT max(number) FROM frame_ids WHERE link = ?", (link,)).fetchone()[0] or 0
    )
    db.execute(
        "DELETE FROM frame_ids WHERE link = ? AND number <= ?", (link, last + 1 - FRAME_IDS_KEPT)
    )
    db.execute("INSERT INTO frame_ids VALUES (?, ?, ?, ?)", (link, last + 1, key, digest))


def _add_design(db: sqlite3.Connection, link: str, key: str, record: bytes, keep: int) -> None:
    values = {"link": link, "key": key, "record": record, "keep": keep}
    db.execute(f"REPLACE INTO link_designs VALUES (:link, :key, {_NEXT_USE}, :record)", values)
    db.execute(
        "DELETE FROM link_designs WHERE link = :link AND used <= (SELECT used FROM link_designs"
        " WHERE link = :link ORDER BY used DESC LIMIT 1 OFFSET :keep)",
        values,
    )
