"""How the client's calls reach the service layer."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Fields = Mapping[str, Any]


class Connection(ABC):
    """One open stream."""

    pilots: int
    chains: int
    subcarriers: int | None

    @abstractmethod
    def ask(self, fields: Fields) -> dict[str, Any]:
        """Send a message, and return its reply."""

    @abstractmethod
    def estimate_frames(self, frames: NDArray[np.complex64]) -> NDArray[np.complex64]:
        """Return the channels of whole frames, one after another in any shape."""

    @abstractmethod
    def close(self) -> None:
        """End the stream."""


class Transport(ABC):
    """Fields and replies are mappings of the API's names to plain values and NumPy arrays."""

    @abstractmethod
    def call(self, route: str, fields: Fields) -> dict[str, Any]:
        """Return the reply of a route such as `GET /links/{link}`, or raise its refusal."""

    @abstractmethod
    def open_stream(self, design_id: str) -> Connection:
        """Open a stream for a design."""

    @abstractmethod
    def close(self) -> None:
        """Let go of connections and files."""
