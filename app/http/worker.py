"""A pool process: it takes one job at a time on standard input, and answers on standard output.

A job is `HEADER` (zero, and the lengths of its label and its body) followed by those. An answer is
`HEADER` (its status, whether it is packed, and its body's length) followed by that body.
"""

import os
import pickle
import struct
import sys
from dataclasses import replace
from functools import partial
from typing import IO, BinaryIO

import numpy as np

from rispilot.app.http.jobs import Job, perform
from rispilot.app.http.logs import request_id
from rispilot.app.http.problems import Answer
from rispilot.app.services.service import Service
from rispilot.app.settings import Settings
from rispilot.app.store import open_store
from rispilot.core.warmup import warm_up
from rispilot.packing import Bytes

HEADER = struct.Struct("<HIQ")
# A status that is no answer yet: the job has begun to store a frame, and must not be stopped.
COMMITTING = 1
_NICENESS, _LARGE = 10, 2**16
_AGAIN = "--from-cache"


def main() -> None:
    """Serve jobs until the listener closes the pipe."""
    if warm_up() and _AGAIN not in sys.argv and os.name == "posix":
        # The compiler leaves a hundred megabytes behind, which a new start from its cache does not.
        os.execv(sys.executable, [*sys.orig_argv, _AGAIN])
    jobs, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    try:
        _serve(jobs, answers)
    except BrokenPipeError, ConnectionResetError, EOFError:
        os._exit(0)


def _serve(jobs: BinaryIO, answers: BinaryIO) -> None:
    def announce_commit() -> None:
        answers.write(HEADER.pack(COMMITTING, 0, 0))
        answers.flush()

    settings = Settings.from_environment()
    share = settings.limits.link_cache_bytes // settings.pool_size
    service = Service(open_store(settings), replace(settings.limits, link_cache_bytes=share))
    service.stored.before_commit = announce_commit
    if hasattr(os, "nice"):
        os.nice(_NICENESS)  # The listener's quick answers go first.
    answer = Answer(0, b"")
    while True:
        size = len(answer.body) + sum(map(len, answer.arrays))
        answers.write(HEADER.pack(answer.status, answer.packed, size))
        answers.writelines([answer.body, *answer.arrays])
        answers.flush()
        del answer  # It may be large, and the next job far off.
        if len(header := jobs.read(HEADER.size)) < HEADER.size:
            return service.store.close()
        _, label_size, size = HEADER.unpack(header)
        request, link, packed, identifier = pickle.loads(jobs.read(label_size))  # Our listener's.
        request_id.set(identifier)
        read_body = partial(read, jobs) if packed else jobs.read  # JSON is parsed from `bytes`.
        answer = perform(service, Job(request, read_body(size), link, packed))


def read(pipe: IO[bytes], size: int) -> Bytes:
    """Return exactly `size` bytes; many, in NumPy's memory, which fills faster."""
    if size < _LARGE:
        found = len(part := pipe.read(size))
    else:
        found = pipe.readinto(part := np.empty(size, np.uint8).data)  # type: ignore[attr-defined,assignment]
    if found < size:
        raise EOFError
    return part
