"""Answer an estimate request: by a design, by a link, by a kernel, or from the pilots alone."""

from functools import cache
from typing import NamedTuple

from app.errors import InputError
from app.schemas.replies import EstimateReply
from app.schemas.requests import EstimateRequest
from app.services import advice, budget
from app.services.budget import Footprint
from app.services.hardware import build_hardware, describe_hardware
from app.services.kernels import (
    MODEL_FIELDS,
    checked_noise,
    footprint,
    origin,
    read_kernel,
    read_noise,
    require_learnable,
    require_learnable_scale,
)
from app.services.link_state import Link
from app.services.pilots import (
    PATTERN_FIELDS,
    has_patterns,
    read_patterns,
    read_received,
)
from app.services.references import References
from app.services.shapes import refuse_beside
from app.settings import Limits
from core.designs import Problem
from core.estimators import Estimator
from core.learners import AutoLearner, LinkModel, PilotFrame, learn_batch

_FEW_FRAMES = 10
# Stands in where least squares is all that is asked, which uses no noise variance.
_UNUSED_NOISE = 1.0


class Source(NamedTuple):
    """The estimator that a request calls for, the size of its kernel, and any warnings."""

    estimator: Estimator
    kernel: Footprint
    warnings: list[str]
    origin: str
    noise_given: bool = True


def estimate(request: EstimateRequest, stored: References) -> EstimateReply:
    """Estimate the channel of one frame or many."""
    estimator, kernel, warnings, kernel_origin, noise_given = source(request, stored)
    hardware, pilots = estimator.hardware, len(estimator.patterns)
    received = read_received(request, pilots, stored.limits)
    frames = len(received.values)
    warnings = warnings + advice.about_received(received.values)
    cost = budget.estimates(hardware, pilots, frames, request.estimator)
    cost += budget.posteriors(hardware, kernel, received)
    cost += budget.reply(frames * hardware.antennas * hardware.columns, request.encoding)
    cost.require(stored.limits, "received")
    chosen = 0 if frames == 1 else slice(None)
    if request.estimator != "mmse":
        channels = estimator.classical(received, request.estimator)
        return EstimateReply(channel=channels[chosen], warnings=warnings)
    result = estimator.mmse(received)
    return EstimateReply(
        channel=result.channels[chosen],
        predicted_nmse_db=result.nmse_db,
        fit=result.fit,
        noise_variance=estimator.noise_variance,
        warnings=warnings
        + advice.about_fit(estimator, received, result, kernel_origin, noise_given),
    )


def source(request: EstimateRequest, stored: References) -> Source:
    """Return where a request's estimator comes from."""
    if request.link is not None:
        return _from_link(request, stored.links.current(request.link), stored)
    if request.design_id is None:
        return _from_request(request, stored.limits)
    if (link := stored.owner(request.design_id)) is not None:
        return _from_link(request, link, stored)
    refuse_beside(request, (*MODEL_FIELDS, *PATTERN_FIELDS), "the design supplies it")
    design = stored.shelf.open(request.design_id)
    warnings = _override(request.noise_variance, design.estimator)
    return Source(
        design.at_noise(request.noise_variance), design.footprint, warnings, design.origin
    )


def _from_link(request: EstimateRequest, link: Link, stored: References) -> Source:
    refuse_beside(request, MODEL_FIELDS, "the link supplies it")
    learner, noise = link.learner, request.noise_variance
    warnings = advice.about_learner(learner)
    if noise is not None and not learner.informed and link.model.kernel is None:
        # The link's assumed scale is arbitrary, so it follows the caller's noise.
        learner = AutoLearner(LinkModel(link.model.hardware, noise))
    usual = learner.estimator(stored.patterns_for(link, request))
    warnings += _override(noise, usual)
    return Source(
        usual if noise is None else usual.with_noise(noise),
        footprint(usual.kernel()),
        warnings,
        "link",
        (noise or link.model.noise_variance) is not None,
    )


def _override(noise_variance: float | None, usual: Estimator) -> list[str]:
    if noise_variance is None:
        return []
    checked_noise(noise_variance, usual.kernel(), usual.hardware)
    return advice.about_noise(noise_variance, usual.noise_variance)


def _from_request(request: EstimateRequest, limits: Limits) -> Source:
    if not has_patterns(request):
        raise InputError("Give a design_id, or the patterns that were applied.", "design_id")
    hardware = build_hardware(describe_hardware(request, limits))
    patterns = read_patterns(request, hardware, limits)
    received = read_received(request, len(patterns), limits)
    unstated = request.noise_variance is None and request.snr_db is None
    noiseless = unstated and request.estimator == "ls" and not hardware.phase_drift
    if (prior := read_kernel(request, hardware, limits)) is not None:
        noise = _UNUSED_NOISE if noiseless else read_noise(request, prior.kernel, hardware)
        return Source(
            Estimator(lambda: prior.kernel, hardware, patterns, noise),
            footprint(prior.kernel),
            [],
            origin(prior.tree),
        )
    refuse_beside(request, ["snr_db"], "it needs a kernel; give noise_variance, or nothing")

    @cache
    def learned() -> Problem:
        require_learnable(hardware, limits, "elements")
        budget.batch_learning(hardware, len(patterns), len(received.values)).require(
            limits, "received"
        )
        model = LinkModel(hardware, request.noise_variance)
        frame = PilotFrame(patterns, received)
        require_learnable_scale(frame, AutoLearner(model), "received")
        return learn_batch(model, frame) or AutoLearner(model).problem

    noise = _UNUSED_NOISE if noiseless else request.noise_variance or learned().noise_variance
    few = request.estimator == "mmse" and len(received.values) < _FEW_FRAMES
    estimator = Estimator(lambda: learned().kernel, hardware, patterns, noise)
    return Source(estimator, Footprint(0), [advice.LEARNED_FROM_FEW] * few, "learned", not unstated)
