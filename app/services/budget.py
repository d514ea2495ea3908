"""Estimate a request's time and memory from its sizes, and refuse it before it starts."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import NamedTuple

from app.settings import Limits
from core.estimators import Received
from core.hardware import Hardware
from core.kernels.base import SMALL_SIZE

# Complex multiply-adds a second, on a core about half as fast as the benchmarks'.
_RATE = 6e9
_COMPLEX = 16
# A reply's array exists as numbers, as text, and as that text on its way out.
_REPLY_BYTES = {"base64": 100, "lists": 170}


@dataclass(frozen=True)
class Cost:
    """Seconds of one core, and bytes."""

    seconds: float = 0.0
    memory: float = 0.0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.seconds + other.seconds, self.memory + other.memory)

    def fits(self, limits: Limits) -> bool:
        """Whether the limits allow it."""
        return self.seconds <= limits.seconds and self.memory <= limits.memory_bytes

    def require(self, limits: Limits, field: str) -> None:
        """Refuse it, blaming `field`, unless the limits allow it."""
        limits.require("memory_bytes", self.memory, "a request's estimated bytes of memory", field)
        limits.require("seconds", self.seconds, "a request's estimated seconds", field)


class Footprint(NamedTuple):
    """A kernel's stored entries, and whether it is a sum of several Kronecker products."""

    entries: int
    iterative: bool = False


def _work(products: float, entries: float) -> Cost:
    return Cost(products / _RATE, _COMPLEX * entries)


def reply(entries: int, encoding: str) -> Cost:
    """Sending `entries` complex numbers."""
    return Cost(entries * 1e-7, entries * _REPLY_BYTES[encoding])


def decomposition(size: int) -> Cost:
    """Checking a user's matrix."""
    return _work(3 * size**3, 6 * size**2)


def factor(size: int, rank: int) -> Cost:
    """Checking a user's factor."""
    return _work(3 * size * rank * min(size, rank), 4 * size * rank)


def scenario_kernel(hardware: Hardware, fixed: bool) -> tuple[Cost, Footprint]:
    """Building a scenario's kernel."""
    antennas, elements = hardware.antennas, hardware.elements
    terms = antennas if fixed else min(2 * antennas - 1, 24)
    small = (antennas * elements) ** 2 if antennas * elements <= SMALL_SIZE else 0
    cost = _work(
        (60_000 + 600 * terms) * elements**2 + 3 * elements**3,
        (terms + 6) * elements**2 + 2 * small,
    )
    return cost, Footprint(small or terms * elements**2, not (small or fixed or terms == 1))


def scenario_channels(hardware: Hardware, frames: int) -> Cost:
    """Drawing from a scenario."""
    size, elements = hardware.antennas * hardware.elements, hardware.elements
    products = frames * (500 * size + 8000 * elements + 3e5) + 40_000 * elements**2 + elements**3
    return _work(products, 3 * frames * size + 5 * elements**2 + 2**22)


def posterior(hardware: Hardware, kernel: Footprint, pilots: int) -> Cost:
    """Factoring an estimator."""
    size = hardware.antennas * hardware.columns
    products = pilots * kernel.entries + 2 * size * pilots**2 + pilots**3 / 2
    return _work(products, 6 * pilots * size + 3 * pilots**2)


def posteriors(hardware: Hardware, kernel: Footprint, received: Received) -> Cost:
    """Factoring one estimator for each set of moduli among the pilot symbols."""
    each = posterior(hardware, kernel, received.values.shape[1])
    return Cost((each.seconds + 3e-4) * received.amplitude_kinds(), each.memory)


def design(hardware: Hardware, kernel: Footprint, pilots: int, method: str) -> Cost:
    """Making and scoring a design."""
    antennas, elements = hardware.antennas, hardware.columns
    size, scoring = antennas * elements, posterior(hardware, kernel, pilots)
    cost = scoring + _work(0, kernel.entries)
    if kernel.iterative:
        cost += _work(2 * (pilots + 16) * antennas * kernel.entries, 3 * (pilots + 16) * size)
    if method == "armo-paper":
        return cost + Cost(pilots * (0.02 + 2e-6 * elements**2 + 2e-7 * size**2), 50 * size**2)
    if method == "ice-filling":
        return cost + _work(pilots * 20 * (kernel.entries + pilots * size), 0)
    if method == "armo" and size > SMALL_SIZE:
        steps = 200 * elements**2 + 10 * kernel.entries + pilots * (elements**2 + 30 * size)
        return cost + _work(pilots * steps, 3 * elements**2)
    if method not in ("armo", "armo-joint"):
        return cost
    if size <= SMALL_SIZE:
        cost += _work(pilots * size**2 * (100 if hardware.discrete else 10), 5 * size**2)
    return cost + Cost(min(20 * scoring.seconds, 20 + 3 * scoring.seconds))


def most_pilots(hardware: Hardware, kernel: Footprint, method: str, limits: Limits) -> int:
    """Return the most pilots for which a search over several designs fits the limits."""

    def too_many(pilots: int) -> bool:
        cost = design(hardware, kernel, pilots, method) + reply(pilots * hardware.columns, "lists")
        return not Cost(4 * cost.seconds, cost.memory).fits(limits)

    return max(bisect_left(range(1, limits.pilots + 1), True, key=too_many), 1)


def estimates(hardware: Hardware, pilots: int, frames: int, estimator: str) -> Cost:
    """Applying a factored estimator."""
    size = hardware.antennas * hardware.columns
    turns = 25 if hardware.phase_drift else 1
    cost = _work(frames * pilots * (size + turns * pilots), frames * (2 * size + 12 * pilots))
    if estimator == "mmse":
        return cost
    cost += _work(8 * pilots * size * min(pilots, size), 5 * pilots * size)
    atoms = size * (64 if size <= 1024 else 8)
    steps = frames * min(pilots, size) * (estimator == "omp")
    return cost + _work(steps * (40 * atoms + 4 * pilots * size + 3e5), 0)


def learning(hardware: Hardware, pilots: int, frames: int, window: int) -> Cost:
    """One update of a link whose window is full of frames like this one."""
    size = hardware.antennas * hardware.columns
    rows = min(pilots, size)
    products = (window + 50) * rows * size * (size + rows) + 8 * size**3 + 40 * rows**3 + pilots**3
    products += frames * (size**2 + window * 3 * rows**2)
    entries = (
        14 * size**2
        + 40 * rows * size
        + window * (rows * size + pilots * hardware.columns + 3 * frames * pilots)
    )
    return _work(products, entries + 12 * rows**2 + 3 * pilots**2 + 4 * frames * size)


def batch_learning(hardware: Hardware, pilots: int, frames: int) -> Cost:
    """Learning a kernel from samples that arrive at once."""
    parts = min(frames, 10)
    each = learning(hardware, pilots, frames // parts + 1, 10)
    return Cost(each.seconds * parts, each.memory)


def beam(hardware: Hardware, channels: int) -> Cost:
    """Finding a beam."""
    entries = hardware.columns**2
    return _work(
        20 * entries * (100 + channels),
        4 * entries + 4 * channels * hardware.antennas * hardware.columns,
    )
