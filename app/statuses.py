"""The one mapping from errors to statuses, which HTTP and the in-process client share."""

from typing import NamedTuple

from rispilot.app import errors

_STATUSES: list[tuple[type[Exception], int]] = [
    (errors.InputError, 422),
    (errors.NotFoundError, 404),
    (errors.ConflictError, 409),
    (errors.RecordError, 409),
    (errors.TooLargeError, 413),
    (errors.BusyError, 503),
    (errors.StoreSetupError, 503),
    (errors.StoreFullError, 507),
]


class Refusal(NamedTuple):
    """What a caller is told."""

    status: int
    detail: str
    field: str = ""


def refusal_of(error: Exception) -> Refusal | None:
    """Return the refusal for `error`, or None if it is a failure of our own."""
    for kind, status in _STATUSES:
        if isinstance(error, kind):
            return Refusal(status, str(error), getattr(error, "field", ""))
    if isinstance(error, MemoryError):
        return Refusal(413, "The request needs more memory than there is. Send less.")
    return None
