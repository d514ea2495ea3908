"""The client."""

from collections.abc import Mapping
from typing import Any, Literal, Self, Unpack

import httpx
from numpy.typing import ArrayLike

from rispilot._fields import (
    DesignFields,
    EstimateFields,
    Hardware,
    Kernel,
    Prior,
    named,
    with_frame_axis,
)
from rispilot._link import Link
from rispilot._proxies import is_this_machine
from rispilot._results import Beam, Complex, Design, Estimate, LinkInfo, dense_kernel, result
from rispilot._stream import Stream
from rispilot._transport import Transport
from rispilot.codec import unpack_array


class Client:
    """A connection to the service. Arguments and attributes have the API's field names.

    Args:
        url: where the service listens.
        api_key: its `RISPILOT_API_KEY`, if it has one.
        timeout: seconds to wait for an answer.
        retries: further attempts when it is busy or out of reach.
        transport: replaces the network, as in httpx.
    """

    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        *,
        api_key: str | None = None,
        timeout: float = 300.0,
        retries: int = 6,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        headers = {"Content-Type": "application/json"}
        if api_key:
            headers["Authorization"] = f"Bearer {api_key}"
        timeouts = httpx.Timeout(timeout, connect=min(timeout, 5.0))
        if transport is None and is_this_machine(httpx.URL(url).host):
            transport = httpx.HTTPTransport()  # Given one, httpx uses no proxy.
        http = httpx.Client(base_url=url, headers=headers, timeout=timeouts, transport=transport)
        self._transport = Transport(http, retries)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connections."""
        self._transport.http.close()

    def design(self, kernel: Kernel | None = None, **fields: Unpack[DesignFields]) -> Design:
        """Design pilots for a kernel, an array or a mapping such as `{"scenario": {}}`."""
        return result(Design, self._post("/design", {"kernel": kernel, **fields}))

    def estimate(
        self,
        design: Design | str | None = None,
        received: ArrayLike | None = None,
        **fields: Unpack[EstimateFields],
    ) -> Estimate:
        """Estimate the channel from `received`, (Q,) or (F, Q), by a design or by patterns."""
        reply = self._post("/estimate", {**named(design), "received": received, **fields})
        return result(Estimate, with_frame_axis(reply, received, 2))

    def beamform(
        self,
        channel: ArrayLike,
        *,
        design: Design | str | None = None,
        design_id: str | None = None,
        link: str | None = None,
        **hardware: Unpack[Hardware],
    ) -> Beam:
        """Find the beam with the most power on `channel`, (M, N), or on all of (S, M, N)."""
        fields = {"channel": channel, **named(design or design_id), "link": link, **hardware}
        return result(Beam, self._post("/beamform", fields))

    def stream(self, design: Design | str) -> Stream:
        """Open a stream for a design. Close it, or use it in a `with` block."""
        return Stream(self._transport.http, named(design))

    def create_link(
        self,
        link: str,
        *,
        kernel: Kernel | None = None,
        window: int | None = None,
        learner: Literal["auto", "paper"] | None = None,
        **fields: Unpack[Prior],
    ) -> Link:
        """Make a link, or take up one that has the same settings."""
        handle = self.link(link)
        settings = {"kernel": kernel, "window": window, "learner": learner, **fields}
        result(LinkInfo, self._transport.call("PUT", handle.path, settings))
        return handle

    def link(self, link: str) -> Link:
        """Return a handle on a link that exists."""
        return Link(self._transport, link)

    def links(self) -> list[str]:
        """Return every link's id."""
        return list(self._transport.call("GET", "/links")["links"])

    def scenario_kernel(
        self, *, scenario: Mapping[str, Any] | None = None, **hardware: Unpack[Hardware]
    ) -> Complex:
        """Return the channel model's kernel, (MN, MN)."""
        return dense_kernel(self._post("/scenario/kernel", {"scenario": scenario, **hardware}))

    def scenario_channels(
        self,
        *,
        frames: int,
        seed: int = 0,
        scenario: Mapping[str, Any] | None = None,
        **hardware: Unpack[Hardware],
    ) -> Complex:
        """Draw (F, M, N) channels from the channel model."""
        fields = {"scenario": scenario, "frames": frames, "seed": seed, **hardware}
        return unpack_array(self._post("/scenario/channels", fields)["channels"])

    def _post(self, path: str, fields: Mapping[str, object]) -> dict[str, Any]:
        return self._transport.call("POST", path, {**fields, "encoding": "base64"})
