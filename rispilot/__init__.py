"""A client for the rispilot service that takes and returns NumPy arrays."""

from rispilot._client import Client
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
    UnreachableError,
)
from rispilot._link import Link
from rispilot._results import Beam, Design, Estimate, LinkInfo, StreamEstimate, Update
from rispilot._stream import Stream

__all__ = [
    "AuthenticationError",
    "Beam",
    "BusyError",
    "Client",
    "ConflictError",
    "Design",
    "Estimate",
    "InputError",
    "LimitError",
    "Link",
    "LinkInfo",
    "NotFoundError",
    "RispilotError",
    "RispilotWarning",
    "ServiceError",
    "StorageFullError",
    "Stream",
    "StreamEstimate",
    "UnreachableError",
    "Update",
]
