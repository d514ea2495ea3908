"""The time and memory that a job will take, estimated from its sizes before it starts."""

from dataclasses import dataclass

# Complex multiply-adds a second, in double precision, on a core like the benchmarks'.
_RATE = 6e9
_COMPLEX_BYTES = 16


@dataclass(slots=True)
class Cost:
    """Seconds of one core, and bytes."""

    seconds: float = 0.0
    memory: float = 0.0

    @classmethod
    def of(cls, products: float, entries: float = 0.0) -> Cost:
        """Return the cost of complex multiply-adds, and of holding complex entries."""
        return cls(products / _RATE, _COMPLEX_BYTES * entries)

    def __add__(self, other: Cost) -> Cost:
        return Cost(self.seconds + other.seconds, self.memory + other.memory)

    def repeated(self, times: float) -> Cost:
        """Return the cost of doing this several times, one after another."""
        return Cost(self.seconds * times, self.memory)
