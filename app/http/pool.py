"""A bounded pool of processes for heavy work.

Processes, because parsing and much of the numerics hold the interpreter's lock, and on threads
would delay every quick answer.
"""

import asyncio
import os
import sys
from collections import deque
from contextlib import suppress

from app.errors import BusyError
from app.http.logs import log, request_id
from app.http.operations import Job
from app.http.problems import Answer
from app.http.worker import HEADER

_LONGEST_WAIT_SECONDS = 120.0
_CHUNK = 2**22
_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    # Otherwise glibc hands each large temporary back to the kernel, and faults it in again.
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(96 * 2**20),
}


class _Worker:
    """One process, and the links whose state it probably still holds."""

    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self.process = process
        self.links: deque[str] = deque(maxlen=8)

    @classmethod
    async def start(cls) -> "_Worker":
        pipe = asyncio.subprocess.PIPE
        # -P keeps a folder named `app` in the working directory from shadowing ours.
        process = await asyncio.create_subprocess_exec(
            sys.executable,
            "-P",
            "-m",
            "app.http.worker",
            stdin=pipe,
            stdout=pipe,
            limit=_CHUNK,
            env=os.environ | _ENVIRONMENT,
        )
        worker = cls(process)
        try:
            await worker._answer()
        except BaseException:
            await worker.stop()
            raise
        return worker

    async def run(self, job: Job) -> Answer:
        assert self.process.stdin is not None
        label = "\n".join([job.operation, job.link, request_id.get()]).encode()
        self.process.stdin.writelines([HEADER.pack(0, len(label), len(job.body)) + label, job.body])
        return await self._answer()

    async def stop(self) -> None:
        with suppress(ProcessLookupError):
            self.process.kill()
        await self.process.wait()

    async def _answer(self) -> Answer:
        assert self.process.stdout is not None
        status, _, size = HEADER.unpack(await self.process.stdout.readexactly(HEADER.size))
        return Answer(status, await self.process.stdout.readexactly(size))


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
                await worker.stop()  # Its pipe is out of step, and its keeper starts another.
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
            if worker.process.returncode is None:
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
                worker = await _Worker.start()
            except (EOFError, OSError):
                log("pool_process_failed")
                await asyncio.sleep(1)
                continue
            self._first_ready.set()
            self.alive += 1
            self._offer(worker)
            try:
                log("pool_process_died", code=await worker.process.wait())
            finally:
                self.alive -= 1
                await worker.stop()
