"""What can go wrong in the service layer. Statuses are the HTTP layer's business."""

from rispilot.core.errors import InputError

__all__ = [
    "BusyError",
    "ConflictError",
    "InputError",
    "NotFoundError",
    "RecordError",
    "ServiceError",
    "StoreAwayError",
    "StoreFullError",
    "StoreSetupError",
    "TooLargeError",
]


class ServiceError(Exception):
    """A failure whose message names the cause and the remedy."""

    def __init__(self, message: str, field: str = "") -> None:
        super().__init__(message)
        self.field = field


class NotFoundError(ServiceError):
    """An id that is not, or no longer, in the store."""


class ConflictError(ServiceError):
    """A request that contradicts what is stored."""


class RecordError(ServiceError):
    """A stored record that is damaged, or was written by a newer release."""


class TooLargeError(ServiceError):
    """A request past a stated limit."""


class BusyError(ServiceError):
    """No capacity now; the same request may succeed shortly."""


class StoreAwayError(BusyError):
    """The store does not answer."""


class StoreSetupError(ServiceError):
    """The store is set up in a way that stops it working, and waiting will not mend that."""


class StoreFullError(ServiceError):
    """The store has no room, and nothing was changed."""
