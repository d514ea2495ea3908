"""All that the `auto` learner knows, and its checkpoint."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rispilot.core.arrays import Real
from rispilot.core.band import Band
from rispilot.core.learners.accuracy import Accuracy
from rispilot.core.learners.base import Checkpoint, Frame, LinkModel
from rispilot.core.learners.change import ChangeWatch
from rispilot.core.learners.checkpoints import arrays_of, restored
from rispilot.core.learners.components import Component, Role, blank_components
from rispilot.core.learners.diagnosis import without_zeros
from rispilot.core.learners.direct import DirectPath
from rispilot.core.learners.doppler import Doppler
from rispilot.core.learners.evidence import Evidence, evidence
from rispilot.core.learners.frame_gains import Gain, Jitter
from rispilot.core.learners.mixture import Mixture
from rispilot.core.learners.modes import Modes
from rispilot.core.learners.noise import NoiseTrack
from rispilot.core.learners.schedule import Schedule
from rispilot.core.learners.window import STRONGEST, Kept, typical


@dataclass(frozen=True, eq=False)
class State:
    """What is learned, apart from the link's settings.

    Attributes:
        modes: those of its band, if it has frequencies.
        centre: the gain expected of the next frame.
        powers: the power per channel entry of the latest frames, oldest first.
        count: all the link's frames.
        seen: those learned from since it began, or began afresh.
        time: the latest frame's.
        frames: those of the window that were learned from.
    """

    components: dict[str, Component]
    mixture: Mixture
    doppler: Doppler
    jitter: Jitter
    noise: NoiseTrack
    accuracy: Accuracy
    direct: DirectPath
    watch: ChangeWatch
    schedule: Schedule
    powers: Real
    modes: Modes | None
    centre: complex = 0j
    count: int = 0
    seen: int = 0
    time: float = -1.0
    frames: tuple[Kept, ...] = ()

    @classmethod
    def blank(cls, model: LinkModel, band: Band | None = None) -> State:
        """Return the state before any frame. The first frame sets the `band`, if there is one."""
        hardware = model.hardware
        if hardware.frequencies is not None:
            band = band or Band.of(hardware.frequencies, 0, 1)
        components = blank_components(model, band)
        first = [role.first for each in components.values() for role in each.ROLES]
        return cls(
            components,
            Mixture.of(np.array(first), model.tuning),
            Doppler.blank(model.tuning),
            Jitter.blank(),
            NoiseTrack.blank(),
            Accuracy.blank(hardware.antennas * hardware.elements),
            DirectPath.blank(hardware),
            ChangeWatch(),
            Schedule(),
            np.zeros(0),
            Modes.blank(band) if band else None,
        )

    @property
    def roles(self) -> list[Role]:
        """That of each kernel, in the order of the weights."""
        return [role for each in self.components.values() for role in each.ROLES]

    @property
    def level(self) -> float:
        """The mean power per channel entry, unmoved by a stray frame."""
        return float(self.powers.clip(max=STRONGEST * typical(self.powers)).mean())

    def with_gains(self, gains: Mapping[int, Gain]) -> State:
        """Return the state with new gains for the frames at these places in `frames`."""
        frames = list(self.frames)
        for index, gain in gains.items():
            frames[index] = replace(frames[index], gain=gain)
        return replace(self, frames=tuple(frames))

    def counted(self, time: float, window: int, *learned: Kept) -> State:
        """Return the state after a frame at `time`, which may have been `learned` from."""
        kept = (each for each in self.frames if each.number > self.count - window)
        seen = self.seen + len(learned)
        return replace(self, count=self.count + 1, seen=seen, time=time, frames=(*kept, *learned))

    def restarted(self, model: LinkModel) -> State:
        """Return the state with nothing left of the frames before the change."""
        since = self.watch.frames
        return replace(
            State.blank(model, self.modes.band if self.modes else None),
            doppler=Doppler.blank(model.tuning, self.doppler.interval),
            jitter=self.jitter,
            noise=self.noise,
            direct=self.direct,
            powers=self.powers[-since:],
            centre=self.centre,
            count=self.count,
            seen=1,
            time=self.time,
            frames=self.frames[-since:],
        )

    def admitting(self, model: LinkModel, item: Evidence) -> tuple[State, Evidence]:
        """Return the state with room in its band for the delays of `item`, and that in its bins.

        In a new band the components start again, from the frames that are held.
        """
        if self.modes is None:
            return self, item
        band = self.modes.band
        band = (
            band.widened(item.piece) if self.seen else Band.covering(band.frequencies, item.piece)
        )
        if (band.first, band.count) == (self.modes.first, self.modes.count):
            return self, item.in_bins(band)
        blank = State.blank(model, band)
        frames = [replace(each, evidence=each.evidence.in_bins(band)) for each in self.frames]
        renewed = "components", "mixture", "modes", "watch", "schedule"
        fresh = {name: getattr(blank, name) for name in renewed}
        state = replace(self, **fresh, seen=min(self.seen, 1), frames=tuple(frames))
        return state, item.in_bins(band)

    def noise_floor(self, item: Evidence) -> float:
        """Return the noise variance that `item` shows across its band; zero if it shows none."""
        if self.modes is None or item.whole:
            return 0.0
        # Subcarriers that were filled in have no noise of their own.
        fewest = min(len(part.snapshots) for part in item.by_subcarrier)
        if fewest < 0.9 * len(self.modes.frequencies):
            return 0.0
        return self.modes.noise_floor(item.parts[0]) / item.parts[0].noise_gain

    def novelty(self, item: Evidence, noise: float) -> float:
        """Return the share of `item`'s power at delays that the modes leave no room for."""
        noise *= item.parts[0].noise_gain * (not item.whole)
        return self.modes.novelty(item.parts[0], noise) if self.modes else 0.0

    def with_modes_of(self, item: Evidence, noise: float, window: int) -> State:
        """Return the state whose modes, if it has any, have taken in `item`."""
        noise *= item.parts[0].noise_gain * (not item.whole)
        return replace(self, modes=self.modes and self.modes.after(item.parts[0], noise, window))

    def checkpoint(self) -> Checkpoint:
        """Return everything but the window's evidence, which its frames give again."""
        kept = [(each.number, each.time, each.noise, len(each.drift)) for each in self.frames]
        return dict(arrays_of(replace(self, frames=()), "state")) | {
            "kept": np.array(kept, float).reshape(-1, 4),
            "gains": np.array([each.gain for each in self.frames], complex).reshape(-1, 3),
            "drift": np.concatenate([np.zeros((0, 3)), *(each.drift for each in self.frames)]),
        }

    @classmethod
    def resumed(cls, model: LinkModel, checkpoint: Checkpoint, window: Sequence[Frame]) -> State:
        """Undo `checkpoint`."""
        state: State = restored(cls.blank(model), "state", checkpoint)
        drifts = np.split(checkpoint["drift"], np.cumsum(checkpoint["kept"][:, 3], dtype=int))
        frames = []
        for (number, time, noise, _), (value, centre, jumped), drift in zip(
            checkpoint["kept"].tolist(), checkpoint["gains"].tolist(), drifts, strict=False
        ):
            frame = without_zeros(window[int(number) - state.count])
            item = evidence(frame, model.hardware, drift if len(drift) else None, model.large)
            item = item.in_bins(state.modes.band) if state.modes else item
            frames.append(
                Kept(int(number), time, item, drift, Gain(value, centre, bool(jumped)), noise)
            )
        return replace(state, frames=tuple(frames))
