"""The error that numerics raise for input they cannot use."""


class InputError(ValueError):
    """Input that the caller must correct. The message names the cause and the remedy."""

    def __init__(self, message: str, field: str = "") -> None:
        super().__init__(message)
        self.field = field
