"""A handle on one link."""

import itertools
import uuid
from collections.abc import Callable, Iterator
from typing import Any, Unpack

from numpy.typing import ArrayLike

from rispilot._arguments import Named, Pilots
from rispilot._fields import id_of, plain, with_frame_axis
from rispilot._results import Beam, Design, History, LinkInfo, Update, kernel_of, result
from rispilot._transport import Transport


class Link(Named):
    """One user's channel statistics, which the service learns frame by frame."""

    def __init__(self, transport: Transport, link: str) -> None:
        self._transport, self.id = transport, link

    def info(self) -> LinkInfo:
        """Return the settings and the frame count."""
        return result(LinkInfo, self._transport.call("GET /links/{link}", {"link": self.id}))

    def kernel(self) -> Any:
        """Return the kernel learned so far: a matrix, or with `frequencies` a mapping of `taps`."""
        return kernel_of(self._transport.call("GET /links/{link}/kernel", {"link": self.id}))

    def history(self) -> History:
        """Return the figures and warnings of its last 1,000 frames."""
        return History.of(self._transport.call("GET /links/{link}/history", {"link": self.id}))

    def profile(self) -> dict[str, Any]:
        """Return where its power comes from, and its latest estimate, as the API gives them."""
        return self._transport.call("GET /links/{link}/profile", {"link": self.id})

    def delete(self) -> None:
        """Delete the link with all that it has learned."""
        self._transport.call("DELETE /links/{link}", {"link": self.id})

    def design(
        self, pilots: int | None = None, *, target_nmse_db: float | None = None, warn: bool = True
    ) -> Design:
        """Design the next frame; `warn` false keeps quiet about a link that has no frames yet."""
        sent = plain(link=self.id, pilots=pilots, target_nmse_db=target_nmse_db)
        reply = self._transport.call("POST /design", sent)
        return result(Design, reply, warn=warn)

    def update(
        self,
        design: Design | str | None = None,
        received: ArrayLike | None = None,
        *,
        channel: ArrayLike | None = None,
        frame: str | int | None = None,
        next_pilots: int | None = None,
        time: float | None = None,
        next_time: float | None = None,
        **pilots: Unpack[Pilots],
    ) -> Update:
        """Send one frame. Without a `frame` id one is made up, so that a retry counts once."""
        fields = {
            "link": self.id,
            "frame": uuid.uuid4().hex if frame is None else frame,
            "next_pilots": next_pilots,
            "time": time,
            "next_time": next_time,
            "design_id": id_of(design, self.id),
            "received": received,
            "channel": channel,
            **pilots,
        }
        sent = plain(**fields)
        return result(
            Update, with_frame_axis(self._transport.call("POST /kernel/update", sent), sent, design)
        )

    def beamform(self, *, time: float | None = None) -> Beam:
        """Find the beam for the channel that the link expects in its next frame, or at `time`."""
        return result(Beam, self._transport.call("POST /beamform", plain(link=self.id, time=time)))

    def track(
        self,
        measure: Callable[[Design], ArrayLike],
        *,
        pilots: int,
        frames: int | None = None,
        power_db: bool = False,
    ) -> Iterator[Update]:
        """Run the frame loop: `measure` applies a design, and returns `received` or `power_db`."""
        design: Design | None = self.design(pilots, warn=False)
        for _ in itertools.count() if frames is None else range(frames):
            assert design is not None
            heard: dict[str, Any] = {"power_db" if power_db else "received": measure(design)}
            update = self.update(design, next_pilots=pilots, **heard)
            design = update.next_design
            yield update
