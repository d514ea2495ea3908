"""Learn a complex gain for each antenna and each element, by which they differ from plane waves.

Real chains are never calibrated, and coupling makes edge elements stronger than inner ones.
The gains' logarithms have a zero-mean prior whose variance is learned too. Below a tenth or so
they would add more error than they take away, and stay off.
"""

from dataclasses import dataclass

import numpy as np

from rispilot.core.arrays import Complex, energy, power
from rispilot.core.roots import hermitian

_LEAST_VARIANCE, _MOST_VARIANCE = 0.02, 2.0
# In nats, the evidence that turns the gains on.
_CONVINCING = 30.0
_DAMPING, _LONGEST_STEP = 0.5, 0.3


@dataclass(frozen=True, eq=False)
class ElementGains:
    """The logarithms of M antennas' and then N elements' gains, and their prior variance.

    The kernel is G K G^H, (D, D), with G = diag(entries) and `logs` ~ CN(0, variance I), (M + N,).
    """

    logs: Complex
    variance: float = _LEAST_VARIANCE

    @property
    def off(self) -> bool:
        """Whether the gains are off."""
        return not self.logs.any()

    def entries(self, antennas: int) -> Complex:
        """Return exp(logs[m] + logs[M + n]) at m N + n, (D,), scaled to a mean power of one."""
        gains = np.exp(self.logs[:antennas, None] + self.logs[antennas:]).ravel()
        return np.asarray(gains / power(gains).mean() ** 0.5)

    def step(
        self,
        antennas: int,
        waves: Complex,
        scatter: tuple[Complex, Complex],
        samples: float,
        rate: float,
    ) -> ElementGains:
        """Move the logs x by damped Fisher scoring, and their variance v by MacKay's update.

            s = P^T diag((A - B) K), F = P^T (B * conj(K B K)) P / samples
            V = (F + I / v)^-1, full step d = V (s - x / v)
            v <- (|x + d|^2 + v) / (M + N - tr(V) / v + 1)

        P, (D, M + N), marks each entry's antenna and element, and * is entrywise.

        Args:
            antennas: M.
            waves: K, (D, D), the kernel without gains.
            scatter: the lower triangles of A and B, (D, D), with the gains in the rows.
            samples: how many went into those.
            rate: x moves by sqrt(rate) d / 2, or less if that is too long a step.
        """
        seen, expected = map(hermitian, scatter)
        slope = _by_part(np.einsum("ij,ji->i", seen - expected, waves), antennas)
        curvature = expected * (waves @ expected @ waves).conj() / samples
        fisher = _by_part(_by_part(curvature, antennas).T, antennas).T.astype(complex)
        covariance = np.linalg.inv(fisher + np.eye(len(fisher)) / self.variance)
        full = covariance @ (slope - self.logs / self.variance)
        change = _DAMPING * rate**0.5 * full
        logs = self.logs + change / max(np.abs(change).max() / _LONGEST_STEP, 1.0)
        determined = max(len(logs) - covariance.trace().real / self.variance, 0.0)
        variance = (energy(self.logs + full) + self.variance) / (determined + 1)
        evidence = np.vdot(slope, full).real + np.linalg.slogdet(covariance / self.variance)[1]
        if variance < _LEAST_VARIANCE or (self.off and evidence < _CONVINCING):
            return ElementGains(np.zeros_like(logs))
        return ElementGains(logs, min(variance, _MOST_VARIANCE))


def _by_part(values: Complex, antennas: int) -> Complex:
    """Sum the first axis, of D entries, for each antenna and then for each element."""
    blocks = values.reshape(antennas, -1, *values.shape[1:])
    return np.concatenate([blocks.sum(axis=1), blocks.sum(axis=0)])
