"""Decide where each piece of work runs: on the event loop, on a thread, or in the pool."""

import asyncio
import contextvars
import re
from collections import Counter
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import TypeVar

import numpy as np

from app.errors import BusyError
from app.http.operations import Job
from app.http.pool import Pool
from app.http.problems import Answer
from app.schemas.requests import EstimateRequest
from app.schemas.wire import parse, render
from app.services import Service
from app.services.link_state import owner_of
from app.settings import Settings
from app.store import open_store

Result = TypeVar("Result")

# Work below these sizes takes less time than handing it over would.
INLINE_BYTES, INLINE_PRODUCTS = 2**15, 2**20
_THREADS, _THREAD_QUEUE = 4, 256
_TURN_QUEUE = 128
_LINK_FIELD = re.compile(rb'"link"\s*:\s*"([\w.:-]+)"|"design_id"\s*:\s*"([\w.:-]+)@')
_HINT_BYTES = 2**20


class Lanes:
    """The listener's own service object, its threads and its pool."""

    def __init__(self, settings: Settings) -> None:
        self.service = Service(open_store(settings), settings.limits)
        self.pool = Pool(settings.pool_size, settings.limits.queue)
        self._threads = ThreadPoolExecutor(_THREADS, "light")
        self._threaded = 0
        self._turns: dict[str, asyncio.Lock] = {}
        self._waiting: Counter[str] = Counter()
        self.streams = 0

    async def close(self) -> None:
        """Stop the pool and the threads."""
        await self.pool.stop()
        self._threads.shutdown(cancel_futures=True)
        self.service.store.close()

    async def light(self, work: Callable[[], Result], inline: bool = False) -> Result:
        """Run brief work, or a trip to the store, on a thread; or at once if it is `inline`."""
        quiet = np.errstate(all="ignore")(work)
        if inline:
            return quiet()
        if self._threaded >= _THREAD_QUEUE:
            raise BusyError("The service is at capacity. Try again shortly, or add replicas.")
        self._threaded += 1
        try:
            loop = asyncio.get_running_loop()
            return await loop.run_in_executor(self._threads, contextvars.copy_context().run, quiet)
        finally:
            self._threaded -= 1

    async def heavy(self, job: Job) -> Answer:
        """Run a job in the pool. Updates of one link wait their turn without holding a process."""
        # Only a hint: the store's revision check is what keeps a link right.
        found = _LINK_FIELD.search(job.body, 0, _HINT_BYTES)
        found = found or _LINK_FIELD.search(job.body, max(len(job.body) - 512, 0))
        link = job.link or ((found[1] or found[2]).decode() if found else "")
        if job.operation != "update" or not link:
            return await self.pool.run(job, link)
        async with self._turn(link):
            return await self.pool.run(job, link)

    async def estimate(self, body: bytes) -> Answer:
        """Answer small estimates by `design_id` here, so that they never queue behind designs."""
        service = self.service
        if len(body) > INLINE_BYTES:
            return await self.heavy(Job("estimate", body))
        request = parse(EstimateRequest, body, service.limits)
        design_id = request.design_id
        if design_id is None or request.link or owner_of(design_id) or request.estimator == "omp":
            return await self.heavy(Job("estimate", body))
        design = service.shelf.ready(design_id)
        inline = design is not None and design.is_quick(request, INLINE_PRODUCTS)
        return Answer(
            200,
            await self.light(lambda: render(service.estimate(request), request.encoding), inline),
        )

    @asynccontextmanager
    async def _turn(self, link: str) -> AsyncIterator[None]:
        if self._waiting[link] >= _TURN_QUEUE:
            raise BusyError(
                f"{_TURN_QUEUE} updates of this link are already waiting. Try again shortly.",
                "link",
            )
        self._waiting[link] += 1
        try:
            async with self._turns.setdefault(link, asyncio.Lock()):
                yield
        finally:
            self._waiting[link] -= 1
            if not self._waiting[link]:
                del self._waiting[link], self._turns[link]
