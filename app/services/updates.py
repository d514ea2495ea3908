"""Count each frame of a link once, whoever else is writing."""

import secrets
import time
from contextlib import suppress

from app.errors import BusyError, ConflictError, InputError, ServiceError
from app.schemas.replies import UpdateReply
from app.schemas.requests import PatternSpec, ReceivedSpec, UpdateRequest
from app.schemas.wire import require_finite
from app.services import advice, budget
from app.services.designs import design_reply
from app.services.kernels import require_learnable_scale
from app.services.link_state import Link, checkpoint_record, frame_tree, no_link
from app.services.pilots import read_channels, read_received
from app.services.references import References
from app.services.shapes import refuse_beside
from app.store import Store, records
from app.store.base import Commit
from core.learners import ChannelFrame, Frame, FrameEstimate, PilotFrame

_PATIENCE_SECONDS = 60.0
_POLL_SECONDS = 0.003


class Updater:
    """Learns from a frame, and commits it with the new state against the link's revision."""

    def __init__(self, store: Store, stored: References) -> None:
        self._store, self._states, self._limits = store, stored.links, stored.limits
        self._patterns_for = stored.patterns_for

    def update(self, request: UpdateRequest) -> UpdateReply:
        """Add a frame to a link; once this returns, the frame is stored."""
        token, deadline = secrets.token_hex(8), time.monotonic() + _PATIENCE_SECONDS
        claimed = False
        try:
            while True:
                self._await_turn(request.link, token, deadline)
                started = time.monotonic()
                if (reply := self._attempt(request, token)) is not None:
                    return reply
                # Another replica got there first. Without a claim, a busy one could do so forever.
                self._store.claim(request.link, token, 0.5 + 3 * (time.monotonic() - started))
                claimed = True
        finally:
            if claimed:
                with suppress(ServiceError):  # It also expires.
                    self._store.release(request.link, token)

    def _await_turn(self, link: str, token: str, deadline: float) -> None:
        while time.monotonic() < deadline:
            head = self._store.head(link)
            if head is None:
                raise no_link(link)
            if head.claim in ("", token):
                return
            time.sleep(_POLL_SECONDS)
        raise BusyError(f"Other writers keep link {link} busy. Send the frame again.", "link")

    def _attempt(self, request: UpdateRequest, token: str) -> UpdateReply | None:
        link = self._states.current(request.link)
        frame = self._frame(request, link)
        tree, frame_id = frame_tree(frame), None
        if request.frame is not None:
            frame_id = records.digest({"frame": str(request.frame)}), records.digest(tree)
            if (seen := self._store.frame_digest(link.id, frame_id[0])) is not None:
                return self._repeat(request, frame, seen == frame_id[1])
        learner, estimate = link.learner.learn(frame)
        after = link.after(frame, learner)
        reply, design = self._reply(request, after, frame, estimate, duplicate=False)
        commit = Commit(
            records.dump(tree),
            checkpoint_record(learner),
            link.model.window,
            frame_id,
            design,
            after.head.lineage,
        )
        if not self._store.commit(link.id, link.head._replace(claim=token), commit):
            return None
        self._states.keep(after)
        return reply

    def _repeat(self, request: UpdateRequest, frame: Frame, same_data: bool) -> UpdateReply:
        if not same_data:
            raise ConflictError(
                "This frame id was already counted with other data. Give each frame its own id.",
                "frame",
            )
        link = self._states.current(request.link)
        reply, design = self._reply(
            request, link, frame, link.learner.recall(frame), duplicate=True
        )
        if design is not None:
            self._states.keep_design(link, *design)
        return reply

    def _frame(self, request: UpdateRequest, link: Link) -> Frame:
        hardware, limits = link.model.hardware, self._limits
        dense = budget.Footprint((hardware.antennas * hardware.columns) ** 2)
        frame: Frame
        if request.channel is not None:
            pilot_fields = "design_id", *PatternSpec.model_fields, *ReceivedSpec.model_fields
            refuse_beside(
                request, pilot_fields, "a frame is a channel or received pilots, not both"
            )
            frame = ChannelFrame(read_channels(request.channel, hardware, limits))
            field, values, pilots = "channel", frame.channels, hardware.antennas * hardware.columns
            # Whole channels share their rows, so the window costs as one frame of many samples.
            cost = budget.learning(hardware, pilots, len(values) * link.model.window, 1)
        elif request.received is None:
            raise InputError(
                "The frame is missing: give received pilots, or a channel.", "received"
            )
        else:
            patterns = self._patterns_for(link, request)
            frame = PilotFrame(patterns, read_received(request, len(patterns), limits))
            field, values = "received", frame.received.values
            cost = budget.learning(hardware, len(patterns), len(values), link.model.window)
            cost += budget.posteriors(hardware, dense, frame.received)
        cost += budget.reply(len(values) * hardware.antennas * hardware.columns, request.encoding)
        cost.require(limits, field)
        require_learnable_scale(frame, link.learner, field)
        if request.next_pilots is not None:
            limits.require("pilots", request.next_pilots, "pilots", "next_pilots")
            budget.design(hardware, dense, request.next_pilots, "armo-joint").require(
                limits, "next_pilots"
            )
        return frame

    def _reply(
        self,
        request: UpdateRequest,
        link: Link,
        frame: Frame,
        estimate: FrameEstimate,
        duplicate: bool,
    ) -> tuple[UpdateReply, tuple[str, bytes] | None]:
        """Everything that can fail is done here, before the frame is committed."""
        problem, warnings = link.learner.problem, advice.about_learner(link.learner)
        for values in (estimate.channels, estimate.nmse_db, problem.kernel.diagonal()):
            require_finite(values)
        entry = next_design = None
        if request.next_pilots is not None:
            made = link.learner.design(request.next_pilots)
            entry = link.design_entry(made.patterns)
            next_design = design_reply(entry[0], "armo-joint", problem, made, warnings)
        if isinstance(frame, PilotFrame):
            warnings = warnings + advice.about_received(frame.received.values)
        reply = UpdateReply(
            channel=estimate.channels[0] if len(estimate.channels) == 1 else estimate.channels,
            frames=link.head.frames,
            frames_in_window=len(link.window),
            noise_variance=problem.noise_variance,
            predicted_nmse_db=estimate.nmse_db,
            duplicate=duplicate,
            next_design=next_design,
            warnings=warnings,
        )
        return reply, entry
