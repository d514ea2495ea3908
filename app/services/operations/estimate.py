"""Estimate the channel of one frame or many."""

from rispilot.app.schemas.replies import EstimateReply
from rispilot.app.services.operations import advice
from rispilot.app.services.reading.estimate import EstimateJob
from rispilot.app.services.reading.pilots import as_sent
from rispilot.app.services.stored.catalogue import Catalogue

_FEW_FRAMES = 10


def estimate(job: EstimateJob, _: Catalogue) -> EstimateReply:
    """Return the channels, with any reason to doubt them."""
    source, received, name = job
    estimator, frames = source.estimator, len(received.values)
    warnings = [] if source.learner is None else advice.about_learner(source.learner)
    if source.usual_noise is not None:
        warnings += advice.about_noise(estimator.noise_variance, source.usual_noise)
    unknowable = estimator.hardware.unknowable(received.power_only)
    warnings += (about := advice.about_samples(received.values, received.power_only, unknowable))
    if name != "mmse":
        channels = as_sent(estimator.classical(received, name), estimator.hardware)
        return EstimateReply(channel=channels, known_up_to=unknowable or None, warnings=warnings)
    if source.origin == "learned" and frames < _FEW_FRAMES:
        warnings.append(advice.LEARNED_FROM_FEW)
    result = estimator.mmse(received)
    if source.origin == "learned" and unknowable:
        warnings += advice.about_held_back(estimator)
    elif source.origin == "learned":
        warnings += advice.about_unobserved(result, estimator)
    if received.power_only or not about:
        warnings += advice.about_fit(estimator, received, result, source.origin, source.noise_given)
    return EstimateReply(
        channel=as_sent(result.channels, estimator.hardware),
        predicted_nmse_db=result.nmse_db,
        fit=result.fit,
        noise_variance=estimator.noise_variance,
        known_up_to=unknowable or None,
        warnings=warnings,
    )
