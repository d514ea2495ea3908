"""How often a link fits its model again. One that has settled only uses it in between."""

from dataclasses import dataclass, replace

from rispilot.core.learners.tuning import Tuning


@dataclass(frozen=True)
class Schedule:
    """A lesson is a frame after which the weights and components step.

    Attributes:
        lessons: how many there have been.
        quiet: those since the last surprise.
        span: the frames from the latest one to the next.
        rested: those that have passed.
    """

    lessons: int = 0
    quiet: int = 0
    span: int = 1
    rested: int = 0

    @property
    def resting(self) -> bool:
        """Whether the next frame is no lesson, unless it is a surprise."""
        return self.rested + 1 < self.span

    def after_rest(self) -> Schedule:
        """Return it after a frame that was no lesson."""
        return replace(self, rested=self.rested + 1)

    def after_lesson(self, seen: int, calm: bool, tuning: Tuning) -> Schedule:
        """Once the link has settled, the span grows by one while all stays `calm`."""
        quiet = self.quiet + 1 if calm else 0
        settled = quiet > tuning.quiet_lessons and seen >= tuning.settling_frames
        span = min(self.span + 1, tuning.longest_span) if settled else 1
        return Schedule(self.lessons + 1, quiet, span)
