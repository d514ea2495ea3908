"""Decide where each piece of work runs: on the event loop, on a thread, or in the pool."""

import asyncio
import contextvars
import pickle
import re
from collections import Counter
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from http import HTTPStatus

import numpy as np

from rispilot.app.errors import BusyError
from rispilot.app.http.jobs import Job, perform
from rispilot.app.http.pool import Pool
from rispilot.app.http.problems import Answer, RefusedError
from rispilot.app.schemas.requests import (
    DesignRequest,
    EstimateRequest,
    StreamOpening,
    UpdateRequest,
)
from rispilot.app.schemas.wire import parse
from rispilot.app.services.operations.stream import Stream
from rispilot.app.services.service import Service
from rispilot.app.services.stored.links import owner_of
from rispilot.app.settings import Settings
from rispilot.app.store import open_store
from rispilot.core.estimators import Estimator
from rispilot.packing import Bytes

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
        self.pool = Pool(settings.pool_size, settings.limits)
        self._threads = ThreadPoolExecutor(_THREADS, "light")
        self._threaded = 0
        self._turns: dict[str, asyncio.Lock] = {}
        self._waiting: Counter[str] = Counter()
        self._factoring: dict[str, asyncio.Task[None]] = {}
        self.streams = 0

    async def close(self) -> None:
        """Stop the pool and the threads."""
        await self.pool.stop()
        self._threads.shutdown(cancel_futures=True)
        self.service.store.close()

    async def light[Result](self, work: Callable[[], Result], inline: bool = False) -> Result:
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

    async def brief(self, job: Job, inline: bool = False) -> Answer:
        """Answer a request here, as `light` work."""
        return await self.light(lambda: perform(self.service, job), inline)

    async def heavy(self, job: Job) -> Answer:
        """Run a job in the pool. Updates of one link wait their turn without holding a process."""
        link, kind = (
            _link_of(job),
            job.request if isinstance(job.request, type) else type(job.request),
        )
        if kind is not UpdateRequest or not link:
            return await self.pool.run(
                job, link, long=not link or kind is DesignRequest, moves=False
            )
        async with self._turn(link):
            return await self.pool.run(job, link)

    async def estimate(self, body: Bytes, packed: bool) -> Answer:
        """Answer small estimates by `design_id` here, so that they never queue behind designs."""
        if len(body) > INLINE_BYTES:
            return await self.heavy(Job(EstimateRequest, body, packed=packed))
        request = parse(EstimateRequest, body, self.service.limits, packed)
        design_id, job = request.design_id, Job(request, packed=packed)
        if design_id is None or request.link or owner_of(design_id):
            return await self.heavy(job)
        await self._have_factored(design_id)
        if not self.service.is_light(request):
            return await self.pool.run(job, design_id)
        products = self.service.bare_products(request)
        return await self.brief(job, products is not None and products <= INLINE_PRODUCTS)

    async def open_stream(self, opening: StreamOpening) -> Stream:
        """Start a stream, leaving any heavy factorisation to the pool."""
        if owner_of(opening.design_id):
            estimator, _ = await self._from_pool(opening.design_id)
            return await self.light(lambda: Stream(estimator, self.service.limits))
        await self._have_factored(opening.design_id)
        return await self.light(lambda: self.service.open_stream(opening))

    async def _have_factored(self, design_id: str) -> None:
        """All who ask at once share one factorisation, which goes on if some of them leave."""
        design = self.service.stored.designs.ready(design_id)
        if design is not None and design.estimator.factored:
            return
        if (task := self._factoring.get(design_id)) is None:
            task = self._factoring[design_id] = asyncio.create_task(self._factor(design_id))
            task.add_done_callback(lambda done: done.cancelled() or done.exception())
        await asyncio.shield(task)

    async def _factor(self, design_id: str) -> None:
        designs = self.service.stored.designs
        try:
            if not await self.light(lambda: designs.factor_if_light(design_id)):
                designs.hold(design_id, *await self._from_pool(design_id))
        finally:
            del self._factoring[design_id]

    async def _from_pool(self, design_id: str) -> tuple[Estimator, str]:
        job = Job(StreamOpening(design_id=design_id))
        answer = await self.pool.run(job, owner_of(design_id) or design_id)
        if answer.status != HTTPStatus.OK:
            raise RefusedError(answer)
        factored, origin = await self.light(lambda: pickle.loads(answer.body))  # From our own pool.
        return Estimator.of(factored), origin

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
