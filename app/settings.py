"""Configuration from the environment."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from platformdirs import user_data_path

from rispilot.app import machine
from rispilot.app.errors import InputError, TooLargeError
from rispilot.core.cost import Cost

MIB = 2**20
_UNLIMITED = 10**15
# A reply's array exists as numbers, as text, and as that text on its way out.
_REPLY_BYTES = {"base64": 100, "lists": 170}
# The fields whose frames can be spread over several requests.
_DIVISIBLE = "received", "power_db", "channel"


def _link_cache() -> int:
    """Enough for a hundred links of the usual size, on a machine that can spare that."""
    return min((machine.memory_bytes() or 4096 * MIB) // 4, 3072 * MIB)


@dataclass(frozen=True)
class Limits:
    """Each is set by `RISPILOT_MAX_<NAME>`."""

    body_bytes: int = 128 * MIB
    json_values: int = 6_000_000
    antennas: int = 256
    elements: int = 4096
    pilots: int = 4096
    subcarriers: int = 8192
    frames: int = 100_000
    window: int = 2000
    links: int = 10_000
    link_entries: int = 16_384
    link_cache_bytes: int = field(default_factory=_link_cache)
    design_storage_bytes: int = 1024 * MIB
    seconds: int = 120
    memory_bytes: int = 2048 * MIB
    queue: int = 64
    streams: int = 256

    def require(self, name: str, amount: float, what: str, field: str = "") -> None:
        """Refuse an `amount` of `what` that is past the limit called `name`."""
        limit = getattr(self, name)
        if amount > limit:
            raise TooLargeError(
                f"Over the limit on {what}: {amount:,.0f}, where at most {limit:,} is allowed. "
                f"{_remedy(name, field)} RISPILOT_MAX_{name.upper()}.",
                field,
            )

    def afford(self, cost: Cost, field: str) -> None:
        """Refuse work of this estimated `cost`, blaming `field`, if it is past the limits."""
        self.require("memory_bytes", cost.memory, "a request's estimated bytes of memory", field)
        self.require("seconds", cost.seconds, "a request's estimated seconds", field)

    def allows(self, cost: Cost) -> bool:
        """Whether `afford` would pass."""
        return cost.seconds <= self.seconds and cost.memory <= self.memory_bytes

    def reply_cost(self, entries: int, encoding: str) -> Cost:
        """Return the cost of sending `entries` complex numbers."""
        return Cost(entries * 1e-7, entries * _REPLY_BYTES[encoding])

    def with_environment(self) -> Self:
        """Return these limits, with any that the environment sets."""
        chosen = {
            name: _positive(f"RISPILOT_MAX_{name.upper()}", value)
            for name, value in vars(self).items()
        }
        return replace(self, **chosen)


class OwnLimits(Limits):
    """For work in the user's own process, which only the machine's memory limits."""

    @classmethod
    def of_this_machine(cls) -> Self:
        """Return them, with any that the environment sets."""
        memory = machine.memory_bytes() or _UNLIMITED
        limits = dict.fromkeys(vars(cls()), _UNLIMITED)
        kept = max(min(memory // 8, 4096 * MIB), cls.design_storage_bytes)
        return cls(
            **limits
            | {
                "memory_bytes": memory,
                "design_storage_bytes": kept,
                "link_cache_bytes": _link_cache(),
            }
        ).with_environment()

    def reply_cost(self, entries: int, encoding: str) -> Cost:
        return Cost.of(0, entries)


@dataclass(frozen=True)
class Settings:
    """Everything that a deployment chooses."""

    redis_url: str = field(default="", repr=False)
    data_dir: Path = field(default_factory=lambda: user_data_path("rispilot"))
    api_key: str = field(default="", repr=False)
    allowed_hosts: tuple[str, ...] = ()
    pool_size: int = 1
    limits: Limits = field(default_factory=Limits)

    @classmethod
    def from_environment(cls) -> Settings:
        """Read the variables that `docs/deployment.md` lists."""
        return cls(
            redis_url=os.environ.get("REDIS_URL", ""),
            data_dir=Path(os.environ.get("RISPILOT_DATA_DIR") or cls().data_dir).expanduser(),
            api_key=os.environ.get("RISPILOT_API_KEY", "").strip(),
            allowed_hosts=tuple(
                os.environ.get("RISPILOT_ALLOWED_HOSTS", "").replace(",", " ").split()
            ),
            pool_size=_positive("RISPILOT_POOL_SIZE", default_pool_size(1)),
            limits=Limits().with_environment(),
        )


def _remedy(limit: str, field: str) -> str:
    """Return the start of a sentence that says what would help."""
    if limit == "links":
        return "Delete some, or raise"
    if limit in ("body_bytes", "json_values") or (limit == "frames" and field in _DIVISIBLE):
        return "Send less at a time, or raise"
    if limit not in ("seconds", "memory_bytes") or not field:
        return "To allow more, raise"
    if field in _DIVISIBLE:
        return f"The cost comes from {field}. Send less at a time, or raise"
    return f"The cost comes from {field}. Make that smaller, or raise"


def default_pool_size(workers: int) -> int:
    """Share the cores among `workers` listeners; each pool process costs memory, hence the cap."""
    return max(min(machine.cores(), 8) // workers, 1)


def _positive(variable: str, default: int) -> int:
    text = os.environ.get(variable, "").strip()
    if not text:
        return default
    if not text.isdecimal() or int(text) < 1:
        raise InputError(f"{variable} must be a positive whole number.", variable)
    return int(text)
