"""The calls that `Client` and `Local` share."""

from collections.abc import Mapping
from typing import Any, Literal, Self, Unpack

from numpy.typing import ArrayLike

from rispilot._arguments import DesignFields, EstimateFields, Hardware, Kernel, Prior
from rispilot._fields import id_of, plain, with_frame_axis
from rispilot._link import Link
from rispilot._results import Beam, Complex, Design, Estimate, LinkInfo, kernel_of, result
from rispilot._stream import Stream
from rispilot._transport import Transport


class Api:
    """Arguments and attributes have the API's field names, and arrays are NumPy's."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Let go of connections and files."""
        self._transport.close()

    def design(self, kernel: Kernel | None = None, **fields: Unpack[DesignFields]) -> Design:
        """Design pilots for a kernel, an array or a mapping such as `{"scenario": {}}`.

        With `kernels` or `links` the design is one schedule for them all, and has `users`.
        """
        return result(Design, self._transport.call("POST /design", plain(kernel=kernel, **fields)))

    def estimate(
        self,
        design: Design | str | None = None,
        received: ArrayLike | None = None,
        **fields: Unpack[EstimateFields],
    ) -> Estimate:
        """Estimate the channel from `received`, ([F,] [S,] Q [, R]), by a design or by patterns."""
        sent = plain(**{"design_id": id_of(design), "received": received, **fields})
        return result(
            Estimate, with_frame_axis(self._transport.call("POST /estimate", sent), sent, design)
        )

    def beamform(
        self,
        channel: ArrayLike | None = None,
        *,
        design: Design | str | None = None,
        design_id: str | None = None,
        link: Link | str | None = None,
        time: float | None = None,
        **hardware: Unpack[Hardware],
    ) -> Beam:
        """Find the beam with the most power on `channel`, (M, N), or on all of (S, M, N).

        With `link` and no `channel`, it is for what the link expects next, or at `time`.
        """
        design_id = id_of(design or design_id)
        sent = plain(channel=channel, design_id=design_id, link=link, time=time, **hardware)
        return result(Beam, self._transport.call("POST /beamform", sent))

    def stream(self, design: Design | str) -> Stream:
        """Open a stream for a design. Close it, or use it in a `with` block."""
        return Stream(self._transport.open_stream(id_of(design) or ""))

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
        sent = plain(link=link, kernel=kernel, window=window, learner=learner, **fields)
        result(LinkInfo, self._transport.call("PUT /links/{link}", sent))
        return self.link(link)

    def link(self, link: str) -> Link:
        """Return a handle on a link. Its first call says if there is none."""
        return Link(self._transport, link)

    def links(self) -> list[str]:
        """Return every link's id."""
        return list(self._transport.call("GET /links", {})["links"])

    def overview(self) -> list[dict[str, Any]]:
        """Return every link at a glance, as the API gives them."""
        return list(self._transport.call("GET /overview", {})["links"])

    def scenario_kernel(
        self, *, scenario: Mapping[str, Any] | None = None, **hardware: Unpack[Hardware]
    ) -> Any:
        """Return the channel model's kernel: (MN, MN), or with `frequencies` a mapping."""
        sent = plain(scenario=scenario, **hardware)
        return kernel_of(self._transport.call("POST /scenario/kernel", sent))

    def scenario_channels(
        self,
        *,
        frames: int,
        seed: int = 0,
        travel: float | None = None,
        scenario: Mapping[str, Any] | None = None,
        **hardware: Unpack[Hardware],
    ) -> Complex:
        """Draw (F, [S,] M, N) channels: independent, or `travel` wavelengths apart on one walk."""
        sent = plain(scenario=scenario, frames=frames, seed=seed, travel=travel, **hardware)
        channels: Complex = self._transport.call("POST /scenario/channels", sent)["channels"]
        return channels
