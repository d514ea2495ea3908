"""Notice that a link's channel has changed so much that its past only misleads."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ChangeWatch:
    """A cumulative sum of how much better a fresh start predicts, and the frames it spans."""

    lead: float = 0.0
    frames: int = 0

    def after(self, advantage: float, alarm: float) -> ChangeWatch:
        """Return the watch after a frame on which a fresh start won by `advantage` nats.

        This is a CUSUM, lead <- max(lead + advantage, 0). No frame adds more than half of `alarm`,
        however odd it is.
        """
        lead = self.lead + min(advantage, alarm / 2)
        return ChangeWatch(lead, self.frames + 1) if lead > 0 else ChangeWatch()
