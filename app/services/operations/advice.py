"""The sentences that go into `warnings`."""

import numpy as np

from rispilot.codec import ALL_REAL, all_real
from rispilot.core.estimators import Estimate, Estimator
from rispilot.core.estimators.fit import Mistake
from rispilot.core.hardware import Hardware, Unknowable
from rispilot.core.learners import Doubt, FrameEstimate, Learner, PaperLearner
from rispilot.core.observation import Observation

_FAR_NOISE_RATIO = 3.0
_ENTRY_ORDER = "a kernel's index must be m * N + n, which MATLAB's H(:) is not"
_ELEMENT_ORDER = "element n must be row * cols + col"
_MISTAKES: dict[Mistake, str] = {
    "conjugated": "transposed, which is to say conjugated: it must be E[h h^H]",
    "column-major": f"column-major: {_ENTRY_ORDER}",
    "elements by column": f"for elements numbered by column: {_ELEMENT_ORDER}",
    "both by column": f"column-major, with elements by column: {_ENTRY_ORDER}; {_ELEMENT_ORDER}",
}
_OWN_KERNEL = "a kernel at another scale than the pilots, or of another channel"
_KERNEL_CAUSES = {
    "scenario": "a channel that is not the scenario's, whose entries have a mean power of 1",
    "link": "a channel that the link has not learned yet",
    "learned": "too few frames to learn a kernel from",
}
_NEW_PHASES = "a new phase on each pilot, which needs packet_offsets"
_UNEVEN = "a carrier offset that is not steady from pilot to pilot, which needs packet_offsets"
_TIMING = "a timing offset that is new in this frame"
_UNKNOWABLE: dict[Unknowable, str] = {
    "phase": "the channel's common phase",
    "subcarrier phases": "the phase between subcarriers",
    "antenna phases": "the phase between antennas, which a combiner needs",
    "conjugate": "the channel from its conjugate, on a surface with two states",
}
_PACKET_CAUSES = (
    "a sudden change of the channel; a change of the receiver's gain, which belongs in "
    "pilot_symbols; or patterns other than those that were applied"
)
_LASTING_CAUSES = (
    "a direct path too weak for these patterns, which a link's own would mend; "
    "or readings that do not line up with their patterns"
)
_UNPREDICTED = 0.55
UNSURE_BEAM = (
    "The link cannot yet vouch for gain_db, which may be off by more than 1 dB. Send more frames. "
    f"If that does not help, look for {_UNEVEN}; {_LASTING_CAUSES}."
)
_DOUBTS: dict[Doubt, str] = {
    "zeros": (
        "received holds exact zeros, which were taken for dropped packets and left out. Mark them "
        "in missing, or as NaN in the clients."
    ),
    "transposed": (
        "received seems to be transposed. Its rows must be subcarriers, and its columns pilots."
    ),
    "phases": (
        "The pilots' moduli are steady while their phases are not, so this estimate is wrong. "
        f"The likely cause is {_NEW_PHASES}. A frame's pilots must share one phase."
    ),
    "changed": (
        "The link has begun afresh, as its past no longer predicted these frames. If the channel "
        f"did not change, look for {_NEW_PHASES}, a transposed frame, or patterns other than "
        "those that were applied."
    ),
    "noise": (
        "These patterns cannot tell noise from channel, so noise_variance is a guess. Give the "
        "link its noise variance, or now and then send a subcarrier one pilot twice in a frame."
    ),
    "unobserved": (
        "The same patterns come again and again, and leave part of the channel unobserved. "
        "predicted_nmse_db counts that part as error. Vary the patterns, or use the link's own."
    ),
}


def about_frame(estimate: FrameEstimate, learner: Learner) -> list[str]:
    """Say what a link doubts about a frame."""
    model = learner.model
    opening = f"fit is {estimate.fit:.3g}, so this frame is not as the link expected, and"
    if learner.unknowable:
        own: dict[Doubt, str] = {
            "changed": f"{opening} it has begun afresh. Likely causes: {_PACKET_CAUSES}.",
            "misfit": f"{opening} its estimate may be poor. Likely causes: {_PACKET_CAUSES}.",
        }
        return [(_DOUBTS | own)[doubt] for doubt in estimate.doubts]
    noise = (
        "a rise in the noise"
        if model.noise_variance is None
        else "a noise variance that is too low"
    )
    causes = [
        "a sudden change of the channel",
        _UNEVEN if model.hardware.phase_drift else _NEW_PHASES,
        noise,
    ]
    if not model.hardware.direct_path:
        causes.append("a direct path, which needs direct_path")
    if model.hardware.frequencies is not None:
        causes.insert(0, _TIMING)
    causes += ["a transposed frame", "patterns other than those that were applied"]
    misfit = (
        f"{opening} its estimate may be worse than predicted. Likely causes: {'; '.join(causes)}."
    )
    return [_DOUBTS.get(doubt, misfit) for doubt in estimate.doubts]


def about_unobserved(estimate: Estimate, estimator: Estimator) -> list[str]:
    """Say when the predicted NMSE is that of what a learned kernel was never shown."""
    floor = estimator.calibration.floor
    modelled = estimate.error / estimator.kernel().power(estimator.hardware.elements)
    return [_DOUBTS["unobserved"]] if floor > 2 * modelled else []


def about_held_back(estimator: Estimator) -> list[str]:
    """Say when a kernel that was learned from packets failed to predict some of them."""
    if estimator.calibration.floor <= _UNPREDICTED:
        return []
    return [
        "Packets that were held back were not predicted by the others, so this estimate and any "
        f"beam on it may be wrong. Likely causes: too few packets; {_LASTING_CAUSES}."
    ]


def about_samples(values: np.ndarray, power_only: bool, unknowable: list[Unknowable]) -> list[str]:
    """Warn of pilots that have no phase: what is lost with it, or that it was not meant to be."""
    if not power_only:
        return [ALL_REAL] if all_real(values) else []
    lost = [_UNKNOWABLE[name] for name in unknowable]
    return [
        f"Power alone cannot tell {'; nor '.join(lost)}. predicted_nmse_db leaves those aside. "
        "They do not change the surface's best configuration, so judge this estimate by its beam."
    ]


def about_fit(
    estimator: Estimator, received: Observation, estimate: Estimate, origin: str, noise_given: bool
) -> list[str]:
    """Warn when kernel and noise do not explain the pilots; `origin` is the kernel's form."""
    hardware, high = estimator.hardware, estimate.fit > 1
    misfit = estimator.misfit(received, estimate, _possible_mistakes(origin, hardware))
    if misfit is None:
        return []
    opening = f"fit is {estimate.fit:.3g}, so the kernel and noise do not explain these pilots."
    if received.values.shape[2] == hardware.rf_chains > 1:
        opening += " Check that the last axis of received runs over the chains."
    if hardware.subcarriers == received.values.shape[2] > 1:
        opening += " Check that received is subcarriers x pilots, and not the other way round."
    if misfit.mistake is not None:
        return [f"{opening} The kernel seems to be {_MISTAKES[misfit.mistake]}."]
    causes = [_KERNEL_CAUSES.get(origin, _OWN_KERNEL)]
    if noise_given:
        causes.append(f"a noise variance that is too {'low' if high else 'high'}")
    if high and not hardware.direct_path:
        causes.append("a direct path, which needs direct_path")
    if high and not hardware.unknowable(received.power_only):
        causes.append(_UNEVEN if hardware.phase_drift else _NEW_PHASES)
    if high and estimator.joint:
        causes += [_TIMING, "frequencies that are out of order, or not in hertz"]
    causes.append("patterns other than those that were applied")
    return [f"{opening} Likely causes: {'; '.join(causes)}."]


def _possible_mistakes(origin: str, hardware: Hardware) -> list[Mistake]:
    if origin in _KERNEL_CAUSES:
        return []
    mistakes: list[Mistake] = ["conjugated"]
    flattened = (
        origin not in ("kronecker", "samples") and min(hardware.antennas, hardware.elements) > 1
    )
    if flattened:
        mistakes.append("column-major")
    if min(hardware.grid[1:]) > 1:
        mistakes.append("elements by column")
        if flattened:
            mistakes.append("both by column")
    return mistakes


def about_noise(given: float, assumed: float) -> list[str]:
    """Warn when an overriding noise variance is far from the one that the pilots were made for."""
    if 1 / _FAR_NOISE_RATIO < given / assumed < _FAR_NOISE_RATIO:
        return []
    return [
        f"noise_variance {given:.3g} is far from the {assumed:.3g} that the design assumed. The "
        "estimate uses the new value; check its units, or design again for it."
    ]


def about_learner(learner: Learner) -> list[str]:
    """Say what a link's kernel cannot be trusted for."""
    warnings = []
    if not learner.informed and learner.model.kernel is None:
        warnings.append(
            "This link has no kernel and has learned from no frames yet, so it assumes an identity "
            "kernel at 10 dB SNR. Send frames to /kernel/update."
        )
    if isinstance(learner, PaperLearner):
        warnings.append(PAPER_LEARNER)
    return warnings


PAPER_LEARNER = (
    "The paper learner (equation 24) will not improve: its first frame makes the kernel rank one, "
    "and every later estimate lies in that range. Use the auto learner for real work."
)
LEARNED_FROM_FEW = (
    "The kernel was learned from these few pilots alone, so predicted_nmse_db is rough. "
    "Send more frames, give a kernel, or use a link."
)
