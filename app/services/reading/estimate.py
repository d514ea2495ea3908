"""Read a request for an estimate: by a design, by a link, by a kernel, or from the pilots alone."""

from functools import cache
from typing import NamedTuple

from rispilot.app.errors import InputError
from rispilot.app.schemas.requests import EstimateRequest
from rispilot.app.schemas.shapes import refuse_beside
from rispilot.app.services.reading.hardware import read_hardware
from rispilot.app.services.reading.kernels import (
    MODEL_FIELDS,
    checked_noise,
    read_kernel,
    read_noise,
)
from rispilot.app.services.reading.learnable import learned_at_once
from rispilot.app.services.reading.pilots import (
    PATTERN_FIELDS,
    has_patterns,
    read_link_patterns,
    read_patterns,
    read_received,
)
from rispilot.app.services.stored.catalogue import Catalogue
from rispilot.app.services.stored.forms import kernel_origin
from rispilot.app.services.stored.links import Link
from rispilot.app.settings import Limits
from rispilot.core.designs import Problem
from rispilot.core.estimators import AS_MODELLED, Estimator, EstimatorName, estimate_cost
from rispilot.core.kernels import Footprint
from rispilot.core.learners import AutoLearner, Learner, LinkModel
from rispilot.core.observation import Observation

# Stands in where least squares is all that is asked, which uses no noise variance.
_UNUSED_NOISE = 1.0


class Source(NamedTuple):
    """The estimator that a request calls for, and where its kernel and noise came from.

    Attributes:
        estimator: at the noise variance to use.
        origin: the kernel's form, `link`, or `learned` from these pilots.
        noise_given: whether someone stated the noise variance.
        usual_noise: that of the design or link, which the request may have overridden.
        learner: the link's.
    """

    estimator: Estimator
    origin: str
    noise_given: bool = True
    usual_noise: float | None = None
    learner: Learner | None = None


class EstimateJob(NamedTuple):
    """Pilots, and how to estimate from them."""

    source: Source
    received: Observation
    name: EstimatorName


def read_estimate(request: EstimateRequest, stored: Catalogue) -> EstimateJob:
    """Return what is to be estimated."""
    limits = stored.limits
    if request.link is None and request.design_id is None:
        source, received = _self_contained(request, limits)
    else:
        source = read_stored_source(request, stored)
        received = read_received(
            request, source.estimator.patterns, source.estimator.hardware, limits
        )
    hardware = source.estimator.hardware
    kernel = Footprint() if source.origin == "learned" else source.estimator.kernel().footprint
    sending = limits.reply_cost(len(received.snapshots) * hardware.size, request.encoding)
    limits.afford(
        estimate_cost(hardware, kernel, received, request.estimator) + sending,
        request.samples_field,
    )
    return EstimateJob(source, received, request.estimator)


def read_stored_source(request: EstimateRequest, stored: Catalogue) -> Source:
    """Return the estimator of the link or design that `request` names."""
    if request.link is not None:
        return _of_link(request, stored.links.current(request.link), stored)
    assert request.design_id is not None
    if (link := stored.owner(request.design_id)) is not None:
        return _of_link(request, link, stored)
    refuse_beside(request, (*MODEL_FIELDS, *PATTERN_FIELDS), "the design supplies it")
    design, noise = stored.designs.open(request.design_id), request.noise_variance
    usual = design.estimator
    if noise is not None:
        checked_noise(noise, usual.kernel(), usual.hardware)
    return Source(design.at_noise(noise), design.origin, usual_noise=usual.noise_variance)


def _of_link(request: EstimateRequest, link: Link, stored: Catalogue) -> Source:
    refuse_beside(request, MODEL_FIELDS, "the link supplies it")
    problem, noise = link.learner.problem, request.noise_variance
    if noise is not None and not link.learner.informed and link.model.kernel is None:
        # The link's assumed scale is arbitrary, so it follows the caller's noise.
        problem = AutoLearner(LinkModel(problem.hardware, noise)).problem
    estimator = problem.estimator(read_link_patterns(request, link, stored))
    if noise is not None:
        estimator = estimator.with_noise(checked_noise(noise, problem.kernel, problem.hardware))
    noise_given = (noise or link.model.noise_variance) is not None
    return Source(estimator, "link", noise_given, problem.noise_variance, link.learner)


def _self_contained(request: EstimateRequest, limits: Limits) -> tuple[Source, Observation]:
    if not has_patterns(request):
        raise InputError("Give a design_id, or the patterns that were applied.", "design_id")
    hardware, _ = read_hardware(request, limits)
    patterns = read_patterns(request, hardware, limits)
    received = read_received(request, patterns, hardware, limits)
    unstated = request.noise_variance is None and request.snr_db is None
    offsets = hardware.phase_drift or hardware.unknowable(received.power_only)
    noiseless = unstated and request.estimator == "ls" and not offsets
    if (prior := read_kernel(request, hardware, limits)) is not None:
        noise = _UNUSED_NOISE if noiseless else read_noise(request, prior.kernel, hardware)
        estimator = Problem(prior.kernel, hardware, noise).estimator(patterns)
        return Source(estimator, kernel_origin(prior.tree)), received
    refuse_beside(request, ["snr_db"], "it needs a kernel; give noise_variance, or nothing")

    @cache
    def learned() -> Problem:
        model = LinkModel(hardware, request.noise_variance)
        return learned_at_once(model, received, limits, "received") or AutoLearner(model).problem

    noise = _UNUSED_NOISE if noiseless else request.noise_variance or learned().noise_variance
    # Only `mmse` reports an NMSE, and the others may never need the kernel.
    calibration = learned().calibration if request.estimator == "mmse" else AS_MODELLED
    estimator = Estimator(lambda: learned().kernel, hardware, patterns, noise, calibration)
    return Source(estimator, "learned", not unstated), received
