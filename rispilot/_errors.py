"""The client's exceptions.

RispilotError
    UnreachableError        no answer
        TimedOutError       none in time; the request was not sent again
    ServiceError            the service refused; has `status`, `detail` and `field`
        InputError          422
        AuthenticationError 401, 403
        NotFoundError       404
        ConflictError       409
        LimitError          413
        BusyError           503, after the retries ran out
        StorageFullError    507
"""


class RispilotWarning(UserWarning):
    """One of a reply's `warnings`."""


class RispilotError(Exception):
    """The base of all that the client raises."""


class UnreachableError(RispilotError):
    """The service gave no answer."""


class TimedOutError(UnreachableError, TimeoutError):
    """The service took the request, and gave no answer in time."""


class ServiceError(RispilotError):
    """A refusal, with the service's own message."""

    def __init__(self, detail: str, status: int = 0, field: str = "") -> None:
        super().__init__(detail)
        self.detail, self.status, self.field = detail, status, field


class InputError(ServiceError, ValueError):
    """The request must be corrected."""


class AuthenticationError(ServiceError):
    """The key, origin or host was refused."""


class NotFoundError(ServiceError):
    """No such design or link."""


class ConflictError(ServiceError):
    """The request contradicts what is stored."""


class LimitError(ServiceError):
    """The request is past one of the service's limits."""


class BusyError(ServiceError):
    """The service is at capacity, or its store is away."""


class StorageFullError(ServiceError):
    """The service's store has no room."""


_BY_STATUS: dict[int, type[ServiceError]] = {
    401: AuthenticationError,
    403: AuthenticationError,
    404: NotFoundError,
    409: ConflictError,
    413: LimitError,
    422: InputError,
    503: BusyError,
    507: StorageFullError,
}


def refusal(status: int, detail: str, field: str = "") -> ServiceError:
    """Return the error that stands for `status`."""
    return _BY_STATUS.get(status, ServiceError)(detail, status, field)
