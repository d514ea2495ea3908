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

from rispilot.app.errors import BusyError
from rispilot.app.http.jobs import Job, perform
from rispilot.app.http.pool import Pool
from rispilot.app.http.problems import Answer
from rispilot.app.schemas.fields import Model
from rispilot.app.schemas.requests import EstimateRequest, UpdateRequest
from rispilot.app.schemas.wire import parse
from rispilot.app.services.service import Service
from rispilot.app.services.stored.links import owner_of
from rispilot.app.settings import Settings
from rispilot.app.store import open_store

Result = TypeVar("Result")

# Work below these sizes takes less time than handing it over would.
INLINE_BYTES, INLINE_PRODUCTS = 2**15, 2**20
_THREADS, _THREAD_QUEUE = 4, 256
_TURN_QUEUE = 128
_LINK_FIELD = re.compile(rb'"link"\s*:\s*"([\w.:-]+)"|"design_id"\s*:\s*"([\w.:-]+)@')
_HINT_BYTES = 2**20


class Dispatcher:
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

    async def brief(self, request: Model, inline: bool = False) -> Answer:
        """Answer a request here, as `light` work."""
        return await self.light(lambda: perform(self.service, Job(request)), inline)

    async def heavy(self, job: Job) -> Answer:
        """Run a job in the pool. Updates of one link wait their turn without holding a process."""
        link = _link_of(job)
        if job.request is not UpdateRequest or not link:
            return await self.pool.run(job, link)
        async with self._turn(link):
            return await self.pool.run(job, link)

    async def estimate(self, body: bytes) -> Answer:
        """Answer small estimates by `design_id` here, so that they never queue behind designs."""
        if len(body) > INLINE_BYTES:
            return await self.heavy(Job(EstimateRequest, body))
        request = parse(EstimateRequest, body, self.service.limits)
        design_id = request.design_id
        searches = request.estimator == "omp" or self.service.searches_offsets(request)
        if design_id is None or request.link or owner_of(design_id) or searches:
            return await self.heavy(Job(request))
        products = self.service.bare_products(request)
        return await self.brief(request, products is not None and products <= INLINE_PRODUCTS)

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


def _link_of(job: Job) -> str:
    """Return the link that a job seems to be for. The store's revision check keeps a link right."""
    if not isinstance(job.request, type):
        design_id = getattr(job.request, "design_id", None) or ""
        return getattr(job.request, "link", None) or owner_of(design_id) or ""
    # Parsing a large body here would hold up every other request.
    found = _LINK_FIELD.search(job.body, 0, _HINT_BYTES)
    found = found or _LINK_FIELD.search(job.body, max(len(job.body) - 512, 0))
    return job.link or ((found[1] or found[2]).decode() if found else "")
