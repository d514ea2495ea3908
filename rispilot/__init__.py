"""Pilot design and channel estimation on NumPy arrays: `Local` in process, `Client` over HTTP.

Each name is loaded at its first use, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from rispilot._errors import (
    AuthenticationError,
    BusyError,
    ConflictError,
    InputError,
    LimitError,
    NotFoundError,
    RispilotError,
    RispilotWarning,
    ServiceError,
    StorageFullError,
    TimedOutError,
    UnreachableError,
)

if TYPE_CHECKING:
    from rispilot._client import Client
    from rispilot._link import Link
    from rispilot._local import Local
    from rispilot._results import Beam, Design, Estimate, History, LinkInfo, StreamEstimate, Update
    from rispilot._stream import Stream
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'rispilot' has no attribute {name!r}")
        own_module = name in ("Client", "Link", "Local", "Stream")
        return getattr(
            import_module(f"rispilot._{name.lower() if own_module else 'results'}"), name
        )

    def __dir__():
        return __all__


__all__ = [
    "AuthenticationError",
    "Beam",
    "BusyError",
    "Client",
    "ConflictError",
    "Design",
    "Estimate",
    "History",
    "InputError",
    "LimitError",
    "Link",
    "LinkInfo",
    "Local",
    "NotFoundError",
    "RispilotError",
    "RispilotWarning",
    "ServiceError",
    "StorageFullError",
    "Stream",
    "StreamEstimate",
    "TimedOutError",
    "UnreachableError",
    "Update",
]
