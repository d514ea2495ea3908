"""The listener's handle on one pool process."""

import asyncio
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import IO

from rispilot.app.http.jobs import Job
from rispilot.app.http.logs import request_id
from rispilot.app.http.problems import Answer
from rispilot.app.http.worker import COMMITTING, HEADER, read
from rispilot.packing import Bytes

# A signal to the whole process group is the listener's to handle, from before the slow imports on.
_PROGRAM = """from signal import SIG_IGN, SIGINT, SIGTERM, signal
signal(SIGINT, SIG_IGN), signal(SIGTERM, SIG_IGN)
from rispilot.app.http.worker import main
main()"""
_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    # Otherwise glibc hands each large temporary back to the kernel, and faults it in again.
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(96 * 2**20),
}


class Process:
    """One process.

    Threads wait on its pipes, since not every event loop can: on Windows, the one that serves a
    shared socket has no subprocesses.
    """

    def __init__(self) -> None:
        # -P keeps the working directory's modules from shadowing ours.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _PROGRAM],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | _ENVIRONMENT,
        )
        for pipe in (self._process.stdin, self._process.stdout):
            _widen(pipe)
        self._threads = ThreadPoolExecutor(2, "pool")
        self._exit = self._threads.submit(self._process.wait)
        # How many links and designs were last served here.
        self.links, self.on_long_job = 0, False
        # Whether its job has begun to store a frame, and whether we ended it on purpose.
        self.committing = self.dismissed = False

    @property
    def running(self) -> bool:
        """Whether it can still take jobs."""
        return not self._exit.done()

    async def started(self) -> None:
        """Return once its compiled code is loaded."""
        await asyncio.wrap_future(self._threads.submit(self._exchange))

    async def ended(self) -> int:
        """Return its exit code, when it has one."""
        return await asyncio.shield(asyncio.wrap_future(self._exit))

    def run(self, job: Job) -> asyncio.Future[Answer]:
        """Start `job`."""
        label = pickle.dumps((job.request, job.link, job.packed, request_id.get()))
        header, self.committing = HEADER.pack(0, len(label), len(job.body)), False
        work = asyncio.wrap_future(self._threads.submit(self._exchange, header + label, job.body))
        # After a forced stop nobody looks at it, and asyncio would log its failure.
        work.add_done_callback(lambda done: done.cancelled() or done.exception())
        return work

    def dismiss(self) -> None:
        """End it in the middle of a job that nobody wants."""
        self.dismissed = True
        self._process.kill()

    def stop(self) -> None:
        """End it, and let go of its threads and pipes."""
        self._process.kill()
        self._threads.shutdown()
        with suppress(OSError), self._process:
            pass  # Leaving it closes the pipes.

    def _exchange(self, *parts: Bytes) -> Answer:
        assert self._process.stdin is not None and self._process.stdout is not None
        self._process.stdin.writelines(parts)
        self._process.stdin.flush()
        status, packed, size = HEADER.unpack(read(self._process.stdout, HEADER.size))
        while status == COMMITTING:
            self.committing = True
            status, packed, size = HEADER.unpack(read(self._process.stdout, HEADER.size))
        return Answer(status, read(self._process.stdout, size), bool(packed))


def _widen(pipe: IO[bytes] | None) -> None:
    """A wider pipe takes a large body in fewer turns. The system may refuse it."""
    if sys.platform == "linux" and pipe is not None:
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 2**20)
