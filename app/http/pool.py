"""A bounded pool of processes for heavy work.

Processes, because parsing and much of the numerics hold the interpreter's lock, and on threads
would delay every quick answer.
"""

import asyncio
import os
import pickle
import subprocess
import sys
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from rispilot.app.errors import BusyError
from rispilot.app.http.jobs import Job
from rispilot.app.http.logs import log, request_id
from rispilot.app.http.problems import Answer
from rispilot.app.http.worker import HEADER

_LONGEST_WAIT_SECONDS = 120.0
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


class _Worker:
    """One process, and the links whose state it probably still holds.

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
        self._threads = ThreadPoolExecutor(2, "pool")
        self._exit = self._threads.submit(self._process.wait)
        self.links: deque[str] = deque(maxlen=8)

    @property
    def running(self) -> bool:
        return not self._exit.done()

    async def started(self) -> None:
        await asyncio.wrap_future(self._threads.submit(self._exchange))

    async def ended(self) -> int:
        return await asyncio.shield(asyncio.wrap_future(self._exit))

    async def run(self, job: Job) -> Answer:
        label = pickle.dumps((job.request, job.link, request_id.get()))
        header = HEADER.pack(0, len(label), len(job.body))
        return await asyncio.wrap_future(
            self._threads.submit(self._exchange, header + label, job.body)
        )

    def stop(self) -> None:
        self._process.kill()
        self._threads.shutdown()
        with suppress(OSError), self._process:
            pass  # Leaving it closes the pipes.

    def _exchange(self, *parts: bytes) -> Answer:
        assert self._process.stdin is not None
        self._process.stdin.writelines(parts)
        self._process.stdin.flush()
        status, _, size = HEADER.unpack(self._read(HEADER.size))
        return Answer(status, self._read(size))

    def _read(self, size: int) -> bytes:
        assert self._process.stdout is not None
        if len(part := self._process.stdout.read(size)) < size:
            raise EOFError
        return part


class Pool:
    """`size` processes, and at most `queue` jobs waiting for one."""

    def __init__(self, size: int, queue: int) -> None:
        self._size, self._queue = size, queue
        self._idle: list[_Worker] = []
        self._free = asyncio.Semaphore(0)
        self._keepers: list[asyncio.Task[None]] = []
        self._first_ready = asyncio.Event()
        self.alive = self.jobs = 0

    @property
    def ready(self) -> bool:
        """Whether every process has its compiled code loaded."""
        return self.alive == self._size

    def start(self) -> None:
        """Start the processes in the background."""
        self._keepers = [asyncio.create_task(self._keep(index)) for index in range(self._size)]

    async def stop(self) -> None:
        """End the processes; the server has let the work in flight finish by now."""
        for keeper in self._keepers:
            keeper.cancel()
        await asyncio.gather(*self._keepers, return_exceptions=True)

    async def run(self, job: Job, link: str = "") -> Answer:
        """Run `job`, on the process that last served `link` if that one is free."""
        if self.jobs >= self._size + self._queue:
            raise BusyError("The service is at capacity. Try again shortly, or add replicas.")
        self.jobs += 1
        try:
            worker = await self._take(link)
            try:
                answer = await worker.run(job)
            except BaseException as error:
                worker.stop()  # Its pipe is out of step, and its keeper starts another.
                if isinstance(error, EOFError | OSError | RuntimeError):
                    raise BusyError(
                        "The process doing this work died, perhaps for lack of memory. Try again."
                    ) from None
                raise
            self._offer(worker)
            return answer
        finally:
            self.jobs -= 1

    async def _take(self, link: str) -> _Worker:
        while True:
            try:
                async with asyncio.timeout(_LONGEST_WAIT_SECONDS):
                    await self._free.acquire()
            except TimeoutError:
                raise BusyError(
                    "No process became free in time. Try again, or add replicas."
                ) from None
            worker = next((w for w in self._idle if link in w.links), self._idle[-1])
            self._idle.remove(worker)
            if worker.running:
                if link and link not in worker.links:
                    worker.links.append(link)
                return worker

    def _offer(self, worker: _Worker) -> None:
        self._idle.append(worker)
        self._free.release()

    async def _keep(self, index: int) -> None:
        """Keep one process alive. The first compiles alone, and the rest load its cache."""
        if index:
            await self._first_ready.wait()
        while True:
            try:
                await self._employ(_Worker())
            except (EOFError, OSError):
                log("pool_process_failed")
                await asyncio.sleep(1)

    async def _employ(self, worker: _Worker) -> None:
        try:
            await worker.started()
            self._first_ready.set()
            self.alive += 1
            self._offer(worker)
            try:
                log("pool_process_died", code=await worker.ended())
            finally:
                self.alive -= 1
        finally:
            worker.stop()
