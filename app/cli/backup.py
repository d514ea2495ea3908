"""`rispilot links export` and `import`.

A backup is a ZIP archive with one stored record for each link, named `<id>.link`.
"""

import re
import zipfile
from argparse import Namespace
from contextlib import closing
from typing import Any

import numpy as np

from rispilot.app.errors import ConflictError, InputError
from rispilot.app.files.writing import replacing, require_writable
from rispilot.app.schemas.fields import LINK_PATTERN
from rispilot.app.services.stored.catalogue import Catalogue
from rispilot.app.services.stored.links import new_generation, no_link
from rispilot.app.settings import Settings
from rispilot.app.store import open_store, records
from rispilot.app.store.base import Head, History, LinkDump, Snapshot

_SUFFIX = ".link"


def export_links(options: Namespace) -> None:
    """Write links as they stand; the service may keep running."""
    require_writable(options.file, ())
    with closing(open_store(Settings.from_environment())) as store:
        links = list(dict.fromkeys(options.ids)) or store.links()
        if not links:
            raise InputError(
                "This store has no links to write. Check REDIS_URL and RISPILOT_DATA_DIR."
            )
        written = 0
        with replacing(options.file) as draft, zipfile.ZipFile(draft, "w") as archive:
            for link in links:
                if (dump := store.dump_link(link)) is not None:
                    archive.writestr(link + _SUFFIX, _packed(dump))
                    written += 1
                elif options.ids:
                    raise no_link(link)
    print(f"{options.file}: {written} links")


def import_links(options: Namespace) -> None:
    """Add links. All are checked first, and none that exists is ever replaced."""
    settings = Settings.from_environment()
    try:
        with zipfile.ZipFile(options.file) as archive, closing(open_store(settings)) as store:

            def read(link: str) -> LinkDump:
                size = archive.getinfo(link + _SUFFIX).file_size
                settings.limits.require("memory_bytes", size, f"bytes of link {link}")
                return _unpacked(archive.read(link + _SUFFIX), link)

            new = []
            for link in _chosen(archive.namelist(), options):
                saved, present = read(link).snapshot, store.snapshot(link)
                if present is None:
                    new.append(link)
                # A checkpoint follows from the frames, and may have been rebuilt since.
                elif (present.settings, present.window) != (saved.settings, saved.window):
                    raise _taken(link)
            for link in new:
                if not Catalogue(store, settings.limits).add_link(link, read(link)):
                    raise _taken(link)
    except zipfile.BadZipFile as error:
        raise InputError(
            f"{options.file} is damaged, or is no backup of links ({error})."
        ) from None
    print(f"{options.file}: {len(new)} links added")


def _chosen(names: list[str], options: Namespace) -> list[str]:
    held = [name.removesuffix(_SUFFIX) for name in names if name.endswith(_SUFFIX)]
    if not held or not all(re.fullmatch(LINK_PATTERN, link) for link in held):
        raise InputError(f"{options.file} is no backup of links.")
    if missing := set(options.ids) - set(held):
        raise InputError(f"{options.file} has no link {min(missing)}. It holds: {', '.join(held)}.")
    return list(dict.fromkeys(options.ids or held))


def _taken(link: str) -> ConflictError:
    return ConflictError(
        f"Link {link} exists here in another state. Delete it first, or name only other links."
    )


def _packed(dump: LinkDump) -> bytes:
    def nested(record: bytes) -> np.ndarray:
        return np.frombuffer(record, np.uint8)

    head, settings, checkpoint, window = dump.snapshot
    return records.dump(
        {
            "frames": head.frames,
            "settings": nested(settings),
            "checkpoint": nested(checkpoint),
            "window": {str(place): nested(frame) for place, frame in enumerate(window)},
            "frame_ids": dict(dump.frame_ids),
            "designs": {key: nested(record) for key, record in dump.designs},
            "history": [nested(entry) for entry in dump.history.entries],
            "summary": nested(dump.history.summary),
        }
    )


def _unpacked(record: bytes, link: str) -> LinkDump:
    tree: Any = records.load(record, f"link {link} in the backup")
    window = [frame.tobytes() for frame in tree["window"].values()]
    # A new generation, so that no replica takes its memory of a deleted link for this one.
    head = Head(new_generation(), tree["frames"])
    snapshot = Snapshot(head, tree["settings"].tobytes(), tree["checkpoint"].tobytes(), window)
    designs = [(key, design.tobytes()) for key, design in tree["designs"].items()]
    # Backups from before format 6 have no history.
    entries = tuple(entry.tobytes() for entry in tree.get("history", ()))
    history = History(entries, bytes(tree.get("summary", b"")))
    return LinkDump(snapshot, list(tree["frame_ids"].items()), designs, history)
