"""Learn from a link's frame, and count it once, whoever else is writing."""

import secrets
import time
from contextlib import suppress

from rispilot.app.errors import BusyError, ConflictError, InputError, NotFoundError, ServiceError
from rispilot.app.schemas.replies import UpdateReply
from rispilot.app.schemas.wire import require_finite
from rispilot.app.services.operations import advice
from rispilot.app.services.operations.design import design_reply
from rispilot.app.services.reading.links import UpdateJob
from rispilot.app.services.reading.pilots import as_sent
from rispilot.app.services.stored.catalogue import Catalogue
from rispilot.app.services.stored.forms import frame_tree
from rispilot.app.services.stored.history import Entry, Summary
from rispilot.app.services.stored.links import Link, no_link
from rispilot.app.store import Store, records
from rispilot.app.store.base import Commit, Head
from rispilot.core.learners import FrameEstimate, next_design
from rispilot.core.observation import Observation

_PATIENCE_SECONDS = 60.0
_POLL_SECONDS = 0.003


def update(job: UpdateJob, stored: Catalogue) -> UpdateReply:
    """Add a frame to a link; once this returns, the frame is stored."""
    token, claimed, link = secrets.token_hex(8), False, job.link
    with stored.links.writing(link.id):
        deadline = time.monotonic() + _PATIENCE_SECONDS
        try:
            while True:
                if (
                    _await_turn(stored.store, link.id, token, deadline).revision
                    != link.head.revision
                ):
                    link = _latest(link, stored)
                started = time.monotonic()
                if (reply := _attempt(job, link, token, stored)) is not None:
                    return reply
                # Another replica got there first. Without a claim, a busy one could do so forever.
                stored.store.claim(link.id, token, 0.5 + 3 * (time.monotonic() - started))
                claimed = True
        finally:
            if claimed:
                with suppress(ServiceError):  # It also expires.
                    stored.store.release(link.id, token)


def _await_turn(store: Store, link: str, token: str, deadline: float) -> Head:
    while time.monotonic() < deadline:
        head = store.head(link)
        if head is None:
            raise no_link(link)
        if head.claim in ("", token):
            return head
        time.sleep(_POLL_SECONDS)
    raise BusyError(f"Other writers keep link {link} busy. Send the frame again.", "link")


def _latest(link: Link, stored: Catalogue) -> Link:
    latest = stored.links.current(link.id)
    if latest.head.generation != link.head.generation:
        raise NotFoundError(
            f"Link {link.id} was deleted and made anew while this frame waited.", "link"
        )
    return latest


def _attempt(job: UpdateJob, link: Link, token: str, stored: Catalogue) -> UpdateReply | None:
    """Commit the frame with the new state, unless the link has moved on from `link`."""
    record, digest = records.dump_and_digest(frame_tree(job.frame))
    frame_id = None
    if job.frame_id is not None:
        frame_id = records.digest({"frame": job.frame_id}), digest
        if (seen := stored.store.frame_digest(link.id, frame_id[0])) is not None:
            return _repeat(job, seen == digest, stored)
    if job.frame.time is not None and any(job.frame.time == each.time for each in link.window):
        raise InputError(
            f"time {job.frame.time} is that of an earlier frame. Use a finer clock, or leave time "
            "out for frames that are evenly spaced.",
            "time",
        )
    after, estimate = link.after(job.frame)
    reply, design = _reply(job, after, estimate, duplicate=False)
    checkpoint = b"" if (tail := after.tail.frames) else after.checkpoint_record()
    commit = Commit(
        *(record, checkpoint, link.model.window, frame_id, design, after.head.lineage, tail),
        *_history(after, estimate, reply, stored.store),
    )
    stored.before_commit()
    if not stored.store.commit(link.id, link.head._replace(claim=token), commit):
        return None
    stored.links.keep(after)
    return reply


def _history(
    link: Link, estimate: FrameEstimate, reply: UpdateReply, store: Store
) -> tuple[bytes, bytes]:
    """Return the frame's entry and the link's summary. If that has moved on, the commit fails."""
    snr_db = estimate.snr_db(link.model.hardware.elements, reply.noise_variance)
    require_finite(snr_db)
    entry = Entry(reply.frames, reply.predicted_nmse_db, reply.fit, snr_db, reply.warnings)
    before = next((Summary.of(each.summary) for each in store.standings(link.id)), None)
    return entry.record(), Summary.after(before, entry).record()


def _repeat(job: UpdateJob, same_data: bool, stored: Catalogue) -> UpdateReply:
    if not same_data:
        raise ConflictError(
            "This frame id was already counted with other data. Give each frame its own id.",
            "frame",
        )
    link = _latest(job.link, stored)
    reply, design = _reply(job, link, link.learner.recall(job.frame), duplicate=True)
    if design is not None:
        stored.links.keep_design(link, *design)
    return reply


def _reply(
    job: UpdateJob, link: Link, estimate: FrameEstimate, duplicate: bool
) -> tuple[UpdateReply, tuple[str, bytes] | None]:
    """Everything that can fail is done here, before the frame is committed."""
    problem, warnings = link.learner.statistics, advice.about_learner(link.learner)
    level = problem.kernel.power(problem.kernel.columns)
    for values in (estimate.channels, estimate.nmse_db, estimate.fit, level):
        require_finite(values)
    entry = following = None
    if job.next_pilots is not None:
        unknown = link.learner.unknown(job.next_time)
        made = next_design([link.learner], job.next_pilots, problems=[unknown])
        entry = link.design_entry(made.patterns)
        following = design_reply([entry[0]], "armo-joint", made, warnings)
    frame, unknowable = job.frame, link.learner.unknowable
    # What power cannot tell is no news after the first frame, and `known_up_to` repeats it.
    if isinstance(frame, Observation) and not (frame.power_only and link.head.frames > 1):
        warnings = warnings + advice.about_samples(frame.values, frame.power_only, unknowable)
    warnings = warnings + advice.about_frame(estimate, link.learner)
    reply = UpdateReply(
        channel=as_sent(estimate.channels, link.model.hardware),
        frames=link.head.frames,
        frames_in_window=len(link.window),
        noise_variance=problem.noise_variance,
        predicted_nmse_db=estimate.nmse_db,
        fit=estimate.fit,
        duplicate=duplicate,
        known_up_to=unknowable or None,
        next_design=following,
        warnings=warnings,
    )
    return reply, entry
