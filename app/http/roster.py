"""Which idle process takes which job. A link goes to the process that has it in memory."""

import asyncio
import time
from collections import OrderedDict
from typing import NamedTuple

from rispilot.app.http.process import Process

# Fetching a link from the store takes about this long, so a job waits as long for its own process.
_PATIENCE_SECONDS = 0.25
_LINKS_REMEMBERED = 10_000


class _Waiter(NamedTuple):
    link: str
    moves: bool
    since: float
    chosen: asyncio.Future[Process]


class Roster:
    """The idle processes, the jobs that wait for one, and where each link or design was last."""

    def __init__(self) -> None:
        self._idle: list[Process] = []
        self._waiting: list[_Waiter] = []
        self._homes: OrderedDict[str, Process] = OrderedDict()
        self._timer: asyncio.TimerHandle | None = None

    def offer(self, process: Process) -> None:
        """Take back an idle process."""
        self._idle.append(process)
        self._match()

    async def take(self, link: str, moves: bool = True) -> Process:
        """Return a process for a job on `link`, or on none. Unless it `moves`, the link stays."""
        waiter = _Waiter(link, moves, time.monotonic(), asyncio.get_running_loop().create_future())
        self._waiting.append(waiter)
        self._match()
        try:
            return await waiter.chosen
        except asyncio.CancelledError:
            if not waiter.chosen.cancelled():
                self.offer(waiter.chosen.result())
            raise

    def _match(self) -> None:
        self._idle = [process for process in self._idle if process.running]
        for waiter in self._waiting:
            if self._idle and not waiter.chosen.done() and (process := self._choice(waiter)):
                self._idle.remove(process)
                if waiter.link and (waiter.moves or waiter.link not in self._homes):
                    self._settle(waiter.link, process)
                waiter.chosen.set_result(process)
        self._waiting = [waiter for waiter in self._waiting if not waiter.chosen.done()]
        if self._timer is not None:
            self._timer.cancel()
        if self._idle and self._waiting:
            self._timer = asyncio.get_running_loop().call_later(_PATIENCE_SECONDS / 4, self._match)

    def _choice(self, waiter: _Waiter) -> Process | None:
        home = self._homes.get(waiter.link)
        if home in self._idle:
            return home
        brief = home is not None and home.running and not home.on_long_job
        if brief and time.monotonic() - waiter.since < _PATIENCE_SECONDS:
            return None
        return min(reversed(self._idle), key=lambda process: process.links)

    def _settle(self, link: str, process: Process) -> None:
        if (before := self._homes.pop(link, None)) is not None:
            before.links -= 1
        self._homes[link] = process
        process.links += 1
        if len(self._homes) > _LINKS_REMEMBERED:
            self._homes.popitem(last=False)[1].links -= 1
