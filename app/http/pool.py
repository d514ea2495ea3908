"""A bounded pool of processes for heavy work.

Processes, because parsing and much of the numerics hold the interpreter's lock, and on threads
would delay every quick answer. Only a process can be stopped in the middle of its work, too.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Coroutine
from contextlib import asynccontextmanager, nullcontext

from rispilot.app.errors import BusyError, TooLargeError
from rispilot.app.http.jobs import Job
from rispilot.app.http.logs import log
from rispilot.app.http.problems import Answer
from rispilot.app.http.process import Process
from rispilot.app.http.roster import Roster
from rispilot.app.settings import Limits

_LONGEST_WAIT_SECONDS = 120.0
# Work this brief is left to end by itself, which is quicker than a new process.
_BRIEF_SECONDS = 0.5


class Pool:
    """`size` processes, and one more once long jobs have held them all."""

    def __init__(self, size: int, limits: Limits) -> None:
        self._size, self._limits = size, limits
        self._roster, self._long = Roster(), asyncio.Semaphore(size)
        self._tasks: set[asyncio.Task[None]] = set()
        self._first_ready = asyncio.Event()
        # The places that have a process, or are replacing one that we ended.
        self._filled: set[int] = set()
        self._has_spare = False
        self.jobs = 0

    @property
    def ready(self) -> bool:
        """Whether every process has its compiled code loaded."""
        return self._filled >= set(range(self._size))

    def start(self) -> None:
        """Start the processes in the background."""
        for place in range(self._size):
            self._beside(self._keep(place))

    async def stop(self) -> None:
        """End the processes; the server has let the work in flight finish by now."""
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def run(self, job: Job, link: str = "", long: bool = False, moves: bool = True) -> Answer:
        """Run `job`, on the process that last served `link` if that one is soon free.

        `long` jobs never hold every process. Cancelling drops a job, or stops it.
        """
        if self.jobs >= self._size + self._limits.queue:
            raise BusyError("The service is at capacity. Try again shortly, or add replicas.")
        self.jobs += 1
        try:
            async with self._long_turn() if long else nullcontext():
                process = await _in_time(self._roster.take(link, moves))
                process.on_long_job = long
                return await self._run_on(process, job)
        finally:
            self.jobs -= 1

    async def _run_on(self, process: Process, job: Job) -> Answer:
        work = process.run(job)
        try:
            await asyncio.wait([work], timeout=self._limits.seconds)
            if process.committing:
                await asyncio.wait([work])
        except asyncio.CancelledError:
            self._beside(self._abandon(process, work))
            raise
        if not work.done():
            work.cancel()
            process.dismiss()
            raise TooLargeError(
                f"This work was stopped at the limit of {self._limits.seconds} seconds, and "
                "nothing was stored. Ask for less, or raise RISPILOT_MAX_SECONDS."
            )
        if not self._took_back(process, work):
            raise BusyError(
                "The process doing this work died, perhaps for lack of memory. Try again."
            )
        return work.result()

    async def _abandon(self, process: Process, work: asyncio.Future[Answer]) -> None:
        await asyncio.wait([work], timeout=_BRIEF_SECONDS)
        if process.committing:
            await asyncio.wait([work], timeout=self._limits.seconds)
        if work.done():
            self._took_back(process, work)
        else:
            log("job_abandoned")
            work.cancel()
            process.dismiss()

    def _took_back(self, process: Process, work: asyncio.Future[Answer]) -> bool:
        if work.exception() is not None:
            process.stop()  # Its pipe is out of step, and its keeper starts another.
            return False
        self._roster.offer(process)
        return True

    @asynccontextmanager
    async def _long_turn(self) -> AsyncIterator[None]:
        await _in_time(self._long.acquire())
        timer = asyncio.get_running_loop().call_later(_BRIEF_SECONDS, self._add_spare)
        try:
            yield
        finally:
            timer.cancel()
            self._long.release()

    def _add_spare(self) -> None:
        if self._long.locked() and not self._has_spare:
            self._has_spare = True
            self._beside(self._keep(self._size))

    def _beside(self, work: Coroutine[None, None, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)

    async def _keep(self, place: int) -> None:
        """Keep one process alive. The first compiles alone, and the rest load its cache."""
        if place:
            await self._first_ready.wait()
        while True:
            try:
                await self._employ(Process(), place)
            except EOFError, OSError:
                self._filled.discard(place)
                log("pool_process_failed")
                await asyncio.sleep(1)

    async def _employ(self, process: Process, place: int) -> None:
        try:
            await process.started()
            self._first_ready.set()
            self._filled.add(place)
            self._roster.offer(process)
            code = await process.ended()
            if not process.dismissed:
                self._filled.discard(place)
                log("pool_process_died", code=code)
        finally:
            process.stop()


async def _in_time[Result](turn: Awaitable[Result]) -> Result:
    try:
        async with asyncio.timeout(_LONGEST_WAIT_SECONDS):
            return await turn
    except TimeoutError:
        raise BusyError("No process became free in time. Try again, or add replicas.") from None
