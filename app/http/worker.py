"""A pool process: it takes one job at a time on standard input, and answers on standard output.

A message is `HEADER` (a status, and the lengths of two parts) followed by the parts.
"""

import os
import pickle
import struct
import sys
from typing import BinaryIO

from rispilot.app.http.jobs import Job, perform
from rispilot.app.http.logs import request_id
from rispilot.app.services.service import Service
from rispilot.app.settings import Settings
from rispilot.app.store import open_store
from rispilot.core.warmup import warm_up

HEADER = struct.Struct("<HIQ")
# A status that is no answer yet: the job has begun to store a frame, and must not be stopped.
COMMITTING = 1
_NICENESS = 10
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
    except (BrokenPipeError, ConnectionResetError):
        os._exit(0)


def _serve(jobs: BinaryIO, answers: BinaryIO) -> None:
    def announce_commit() -> None:
        answers.write(HEADER.pack(COMMITTING, 0, 0))
        answers.flush()

    settings = Settings.from_environment()
    service = Service(open_store(settings), settings.limits)
    service.stored.before_commit = announce_commit
    if hasattr(os, "nice"):
        os.nice(_NICENESS)  # The listener's quick answers go first.
    status, reply = 0, b""
    while True:
        answers.write(HEADER.pack(status, 0, len(reply)))
        answers.write(reply)
        answers.flush()
        reply, header = b"", jobs.read(HEADER.size)
        if len(header) < HEADER.size:
            return service.store.close()
        _, label_size, body_size = HEADER.unpack(header)
        request, link, identifier = pickle.loads(jobs.read(label_size))  # From our own listener.
        request_id.set(identifier)
        status, reply = perform(service, Job(request, jobs.read(body_size), link))
