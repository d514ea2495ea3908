"""Design, estimate and beamform: decide what a request refers to, and call the numerics."""

import re
from collections.abc import Callable
from functools import cache
from typing import Literal

from app.errors import InputError, NotFoundError
from app.schemas.fields import LINK_PATTERN
from app.schemas.replies import BeamReply, DesignReply, EstimateReply, KernelReply
from app.schemas.requests import (
    BeamRequest,
    DesignRequest,
    EstimateRequest,
    ProblemSpec,
    StreamOpening,
    UpdateRequest,
)
from app.services import advice, budget
from app.services.budget import Footprint
from app.services.designs import DesignShelf, design_reply, gone, same_geometry
from app.services.hardware import HARDWARE_FIELDS, build_hardware, describe_hardware
from app.services.kernels import (
    checked_noise,
    footprint,
    read_kernel,
    read_noise,
    require_learnable,
)
from app.services.link_state import Link, LinkStates, no_link, owner_of
from app.services.links import LinkRegistry
from app.services.pilots import (
    PATTERN_FIELDS,
    has_patterns,
    read_patterns,
    read_received,
    state_indices,
)
from app.services.scenarios import kernel_reply
from app.services.shapes import refuse_beside
from app.services.stream import Stream
from app.services.updates import Updater, read_channels, require_learnable_scale
from app.settings import Limits
from app.store import Store
from core import designs
from core.designs import Design, Method, Problem
from core.estimators import Estimator, Received
from core.hardware import Hardware
from core.learners import AutoLearner, LinkModel, PilotFrame, learn_batch
from core.patterns import Patterns

_MODEL_FIELDS = (*HARDWARE_FIELDS, "kernel", "direct_kernel", "snr_db")
_FEW_FRAMES = 10
_Designer = Callable[[int, Method, int], Design]


class Service:
    """All that rispilot does, on one store. It is safe to call from several threads."""

    def __init__(self, store: Store, limits: Limits) -> None:
        self.store, self.limits = store, limits
        self.shelf, self._states = DesignShelf(store, limits), LinkStates(store)
        self.links = LinkRegistry(store, limits)
        self.update = Updater(store, self._states, limits, self._patterns_for).update

    def design(self, request: DesignRequest) -> DesignReply:
        """Design pilots, or score the caller's own, and store them."""
        method = _method(request)
        self.limits.require("pilots", request.pilots or 0, "pilots", "pilots")
        if request.link is not None:
            refuse_beside(request, (*_MODEL_FIELDS, "noise_variance"), "the link supplies it")
            link = self._states.current(request.link)
            problem = link.learner.problem
            made = self._make(request, problem, link.learner.design)
            design_id, record = link.design_entry(made.patterns)
            if not self.store.put_link_design(
                link.id, link.head, design_id, record, 2 * link.model.window
            ):
                raise no_link(link.id)
            return design_reply(
                design_id, method, problem, made, advice.about_learner(link.learner)
            )
        described = describe_hardware(request, self.limits)
        hardware = build_hardware(described)
        # Whatever the kernel turns out to be, the design costs at least this.
        budget.design(hardware, Footprint(0), request.pilots or 1, method).require(
            self.limits, "pilots"
        )
        prior = read_kernel(request, hardware, self.limits)
        if prior is None:
            raise InputError("kernel is required, or a link that supplies one.", "kernel")
        problem = Problem(prior.kernel, hardware, read_noise(request, prior.kernel, hardware))
        made = self._make(request, problem, lambda *options: designs.design(problem, *options))
        design_id = self.shelf.save(described, prior.tree, problem, made.patterns)
        return design_reply(design_id, method, problem, made, [])

    def estimate(self, request: EstimateRequest) -> EstimateReply:
        """Estimate the channel of one frame or many."""
        estimator, kernel_size, warnings = self._estimator(request)
        hardware, pilots = estimator.hardware, len(estimator.patterns)
        received = read_received(request, pilots, self.limits)
        frames, count = received.values.shape
        cost = budget.estimates(hardware, pilots, frames, request.estimator)
        cost += budget.posteriors(hardware, kernel_size, received)
        cost += budget.reply(frames * hardware.antennas * hardware.columns, request.encoding)
        cost.require(self.limits, "received")
        chosen = 0 if frames == 1 else slice(None)
        if request.estimator != "mmse":
            channels = estimator.classical(received, request.estimator)
            return EstimateReply(channel=channels[chosen], warnings=warnings)
        estimate = estimator.mmse(received)
        return EstimateReply(
            channel=estimate.channels[chosen],
            predicted_nmse_db=estimate.nmse_db,
            fit=estimate.fit,
            noise_variance=estimator.noise_variance,
            warnings=warnings + advice.about_fit(estimate.fit, frames, count),
        )

    def open_stream(self, opening: StreamOpening) -> Stream:
        """Start a stream; one for a link keeps the kernel that the link has now."""
        return Stream(self._estimator(EstimateRequest(design_id=opening.design_id))[0], self.limits)

    def link_kernel(self, link: str, encoding: str) -> KernelReply:
        """Return the kernel that a link expects of its next frame."""
        problem = self._states.current(link).learner.problem
        budget.reply(problem.kernel.size**2, encoding).require(self.limits, "encoding")
        return kernel_reply(problem.kernel, problem.noise_variance)

    def beamform(self, request: BeamRequest) -> BeamReply:
        """Return the beam with the most received power."""
        hardware = self._beam_hardware(request)
        channels = read_channels(request.channel, hardware, self.limits)
        budget.beam(hardware, len(channels)).require(self.limits, "channel")
        beam = designs.beamform(channels, hardware)
        indices = state_indices(beam.pattern, hardware)
        return BeamReply(
            combiner=beam.pattern.combiners[0],
            phase_shifts=beam.pattern.phase_shifts[0],
            state_indices=None if indices is None else indices[0],
            gain_db=beam.gain_db,
            direct_gain_db=beam.direct_gain_db,
        )

    def _make(self, request: DesignRequest, problem: Problem, designer: _Designer) -> Design:
        hardware, kernel, limits = problem.hardware, footprint(problem.kernel), self.limits
        method = _method(request)
        if method == "given":
            patterns = read_patterns(request, hardware, limits)
            budget.design(hardware, kernel, len(patterns), method).require(limits, "phase_shifts")
            return designs.score(problem, patterns)
        pilots = request.pilots or 1
        cost = budget.design(hardware, kernel, pilots, method)
        (cost + budget.reply(pilots * hardware.columns, request.encoding)).require(limits, "pilots")
        if request.target_nmse_db is None:
            return designer(pilots, method, request.seed)
        limit = budget.most_pilots(hardware, kernel, method, limits)
        return designs.fewest_pilots(problem, request.target_nmse_db, limit, method, request.seed)

    def _estimator(self, request: EstimateRequest) -> tuple[Estimator, Footprint, list[str]]:
        """Return the estimator that a request calls for, its kernel's size, and any warnings."""
        link, noise = self._link_of(request), request.noise_variance
        if link is None and request.design_id is None:
            return self._unstored_estimator(request)
        refuse_beside(
            request, _MODEL_FIELDS, f"the {'design' if link is None else 'link'} supplies it"
        )
        if link is None:
            assert request.design_id is not None
            refuse_beside(request, PATTERN_FIELDS, "design_id already names the patterns")
            design = self.shelf.open(request.design_id)
            usual, kernel_size, warnings = design.estimator, design.footprint, []
            estimator = design.at_noise(noise)
        else:
            usual = link.learner.estimator(self._patterns_for(link, request))
            kernel_size, warnings = footprint(usual.kernel()), advice.about_learner(link.learner)
            estimator = usual if noise is None else usual.with_noise(noise)
            if noise is not None and not link.learner.informed and link.model.kernel is None:
                # The link's assumed scale is arbitrary, so it follows the caller's noise.
                blank = AutoLearner(LinkModel(usual.hardware, noise))
                return blank.estimator(usual.patterns), kernel_size, warnings
        if noise is not None:
            checked_noise(noise, usual.kernel(), usual.hardware)
            warnings = warnings + advice.about_noise(noise, usual.noise_variance)
        return estimator, kernel_size, warnings

    def _unstored_estimator(
        self, request: EstimateRequest
    ) -> tuple[Estimator, Footprint, list[str]]:
        if not has_patterns(request):
            raise InputError("Give a design_id, or the patterns that were applied.", "design_id")
        hardware = build_hardware(describe_hardware(request, self.limits))
        patterns = read_patterns(request, hardware, self.limits)
        received = read_received(request, len(patterns), self.limits)
        if (prior := read_kernel(request, hardware, self.limits)) is not None:
            unstated = request.noise_variance is None and request.snr_db is None
            noise = (
                1.0
                if unstated and _needs_no_noise(request, hardware)
                else read_noise(request, prior.kernel, hardware)
            )
            return (
                Estimator(lambda: prior.kernel, hardware, patterns, noise),
                footprint(prior.kernel),
                [],
            )
        refuse_beside(
            request, ["snr_db"], "it needs a kernel; give noise_variance, or let it be learned"
        )
        learned = cache(lambda: self._learn(hardware, patterns, received, request.noise_variance))
        noise = request.noise_variance or (
            1.0 if _needs_no_noise(request, hardware) else learned().noise_variance
        )
        few = request.estimator == "mmse" and len(received.values) < _FEW_FRAMES
        estimator = Estimator(lambda: learned().kernel, hardware, patterns, noise)
        return estimator, Footprint(0), [advice.LEARNED_FROM_FEW] * few

    def _learn(
        self, hardware: Hardware, patterns: Patterns, received: Received, noise: float | None
    ) -> Problem:
        require_learnable(hardware, self.limits, "elements")
        require_learnable_scale(received.values, "received")
        budget.batch_learning(hardware, len(patterns), len(received.values)).require(
            self.limits, "received"
        )
        model = LinkModel(hardware, noise)
        return learn_batch(model, PilotFrame(patterns, received)) or AutoLearner(model).problem

    def _link_of(self, request: ProblemSpec | BeamRequest) -> Link | None:
        """Return the link that a request names, or that its design was made for."""
        if request.link is not None:
            return self._states.current(request.link)
        design_id: str | None = getattr(request, "design_id", None)
        return None if design_id is None else self._owner(design_id)

    def _owner(self, design_id: str) -> Link | None:
        owner = owner_of(design_id)
        if owner is None:
            return None
        if not re.fullmatch(LINK_PATTERN, owner) or not design_id.isascii():
            raise gone(design_id)
        try:
            return self._states.current(owner)
        except NotFoundError:
            raise gone(design_id) from None

    def _stored(self, design_id: str, link: Link | None) -> tuple[Patterns, Hardware]:
        """Return any design's patterns and hardware; `link` spares reading that one again."""
        owner = (
            link if link is not None and owner_of(design_id) == link.id else self._owner(design_id)
        )
        if owner is not None:
            return self._states.patterns(owner, design_id), owner.model.hardware
        estimator = self.shelf.open(design_id).estimator
        return estimator.patterns, estimator.hardware

    def _patterns_for(self, link: Link, request: EstimateRequest | UpdateRequest) -> Patterns:
        if request.design_id is None:
            return read_patterns(request, link.model.hardware, self.limits)
        refuse_beside(request, PATTERN_FIELDS, "design_id already names the patterns")
        patterns, hardware = self._stored(request.design_id, link)
        if not same_geometry(hardware, link.model.hardware):
            raise InputError(
                f"The design is for antennas, rows and columns {hardware.grid}, but link "
                f"{link.id} has {link.model.hardware.grid}. Design for the link.",
                "design_id",
            )
        return patterns

    def _beam_hardware(self, request: BeamRequest) -> Hardware:
        if request.link is None and request.design_id is None:
            return build_hardware(describe_hardware(request, self.limits))
        refuse_beside(request, HARDWARE_FIELDS, "the design or link supplies it")
        if request.link is not None:
            return self._states.current(request.link).model.hardware
        assert request.design_id is not None
        return self._stored(request.design_id, None)[1]


def _method(request: DesignRequest) -> Method | Literal["given"]:
    given = has_patterns(request)
    if given + (request.pilots is not None) + (request.target_nmse_db is not None) != 1:
        raise InputError(
            "Give exactly one of pilots, target_nmse_db and your own patterns.", "pilots"
        )
    if request.method is not None and given != (request.method == "given"):
        raise InputError(
            "method is `given` exactly when you bring your own patterns; drop it.", "method"
        )
    return "given" if given else request.method or "armo-joint"


def _needs_no_noise(request: EstimateRequest, hardware: Hardware) -> bool:
    return request.estimator == "ls" and not hardware.phase_drift
