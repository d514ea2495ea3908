"""Notice that a link's statistics have changed so much that its past only misleads."""

from dataclasses import dataclass

# In nats. No single frame can reach the alarm, however odd it is.
_ALARM, _MOST_PER_FRAME = 20.0, 12.0


@dataclass(frozen=True)
class ChangeWatch:
    """A cumulative sum of how much better a fresh start predicts, and the frames it spans."""

    lead: float = 0.0
    frames: float = 0

    @property
    def alarmed(self) -> bool:
        """Whether to start afresh from the latest `frames`."""
        return self.lead > _ALARM

    def after(self, advantage: float) -> "ChangeWatch":
        """Return the watch after a frame on which a fresh start won by `advantage` nats.

        This is a CUSUM with capped increments: lead <- max(lead + min(advantage, cap), 0).
        """
        lead = self.lead + min(advantage, _MOST_PER_FRAME)
        return ChangeWatch(lead, self.frames + 1) if lead > 0 else ChangeWatch()
