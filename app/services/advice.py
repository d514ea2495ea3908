"""The sentences that go into `warnings`."""

import math

from core.learners import Learner, PaperLearner

_FAR_NOISE_RATIO = 3.0


def about_fit(fit: float, frames: int, pilots: int) -> list[str]:
    """Warn when `fit` strays further than chance and a fading channel's own power allow."""
    allowed = 0.05 + 5 / math.sqrt(frames * pilots) + 1 / math.sqrt(frames)
    # One exponential draw can be tiny, so the low side is wider when pilots are few.
    if math.exp(-allowed - 8 / (frames * pilots)) <= fit <= math.exp(allowed):
        return []
    return [
        f"fit is {fit:.3g}, far from 1 for {frames} x {pilots} pilots, so the kernel and noise do "
        "not explain them. Common causes are a transposed or column-major kernel (its index must "
        "be m * N + n), a wrong noise variance, or a kernel at another scale."
    ]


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
