"""All that the `auto` learner knows, and its checkpoint."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace

import numpy as np

from rispilot.core.arrays import Complex, Real
from rispilot.core.hardware import Hardware
from rispilot.core.learners.base import Checkpoint, Frame
from rispilot.core.learners.blend import Blend
from rispilot.core.learners.candidates import KINDS, Candidates
from rispilot.core.learners.change import ChangeWatch
from rispilot.core.learners.evidence import Scaled, evidence, scaled
from rispilot.core.learners.levels import NoiseTrack, PowerTrack

# A fixed-hop model that leaves this much unexplained after its trial is set aside.
_HOP_TRIAL, _HOP_LOST = 32, 0.005
_HOP_FITS = 1e-3
_GIVEN_AFTER_CHANGE = 0.01


@dataclass(frozen=True, eq=False)
class Kept:
    """A frame in the window: its scale (zero if it was not learned from) and drift terms."""

    level: float
    drift: Real
    item: Scaled | None


NO_DRIFT = np.zeros((0, 3))
IGNORED = Kept(0.0, NO_DRIFT, None)


@dataclass(frozen=True, eq=False)
class State:
    """`direct` is the direct path's second moment; `seen` counts frames since the last change."""

    candidates: Candidates
    blend: Blend
    power: PowerTrack
    noise: NoiseTrack
    direct: Complex
    watch: ChangeWatch
    seen: int = 0
    window: tuple[Kept, ...] = ()

    @classmethod
    def blank(cls, hardware: Hardware, weights: Real) -> "State":
        """Return the state before any frame."""
        direct = np.zeros((hardware.antennas,) * 2, complex)
        tracks = PowerTrack(np.zeros(0)), NoiseTrack()
        return cls(Candidates.blank(hardware), Blend.of(weights), *tracks, direct, ChangeWatch())

    @property
    def hop_is_lost(self) -> bool:
        """Whether the RIS-BS hop has shown itself not to be fixed."""
        hop = self.candidates.hop
        return hop is not None and self.seen > _HOP_TRIAL and hop.misfit > _HOP_LOST

    @property
    def hop_fits(self) -> bool:
        """Whether a fixed RIS-BS hop explains a channel that otherwise keeps changing."""
        hop = self.candidates.hop
        return hop is not None and hop.misfit < _HOP_FITS and self.candidates.restless

    def restarted(self) -> "State":
        """Return the state with nothing left of the frames before the change."""
        recent = int(self.watch.frames) - 1
        old = max(len(self.window) - recent, 0)
        first = [kind.first for kind in KINDS.values()] + [_GIVEN_AFTER_CHANGE]
        return replace(
            State.blank(self.candidates.hardware, np.array(first[: len(self.blend.weights)])),
            power=PowerTrack(self.power.history[-max(recent, 1) :]),
            noise=self.noise,
            window=(IGNORED,) * old + self.window[old:],
        )

    def checkpoint(self) -> Checkpoint:
        """Return everything but the window's evidence, which its frames give again."""
        return {
            **self.candidates.arrays(),
            "blend": np.array(astuple(self.blend)),
            "power": self.power.history,
            "noise": np.array(astuple(self.noise)),
            "direct": self.direct,
            "watch": np.array(astuple(self.watch)),
            "seen": np.array(self.seen),
            "levels": np.array([kept.level for kept in self.window]),
            "drift": np.concatenate([NO_DRIFT, *(kept.drift for kept in self.window)]),
            "drift_ends": np.cumsum([len(kept.drift) for kept in self.window], dtype=np.int64),
        }

    @classmethod
    def resumed(
        cls, hardware: Hardware, checkpoint: Checkpoint, window: Sequence[Frame]
    ) -> "State":
        """Undo `checkpoint`."""

        def kept(frame: Frame, level: float, drift: Real) -> Kept:
            if not level:
                return IGNORED
            item = evidence(frame, hardware, drift if len(drift) else None)
            return Kept(level, drift, scaled(item, level, hardware.antennas * hardware.elements))

        drifts = np.split(checkpoint["drift"], checkpoint["drift_ends"])
        return cls(
            Candidates.from_arrays(hardware, checkpoint),
            Blend(*checkpoint["blend"]),
            PowerTrack(checkpoint["power"]),
            NoiseTrack(*checkpoint["noise"].tolist()),
            checkpoint["direct"],
            ChangeWatch(*checkpoint["watch"].tolist()),
            int(checkpoint["seen"]),
            tuple(map(kept, window, checkpoint["levels"].tolist(), drifts)),
        )
