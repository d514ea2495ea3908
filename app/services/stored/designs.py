"""Designs that belong to no link, and their factored estimators."""

import time
from dataclasses import dataclass, field

from rispilot.app.errors import NotFoundError
from rispilot.app.services.stored.cache import SizedCache
from rispilot.app.services.stored.forms import (
    kernel_origin,
    patterns_tree,
    stored_hardware,
    stored_kernel,
    stored_patterns,
)
from rispilot.app.settings import MIB, Limits
from rispilot.app.store import Store, records
from rispilot.app.store.records import Tree
from rispilot.core.designs import Problem
from rispilot.core.estimators import Estimator, factoring_cost

# A design in memory is trusted this long before its use is noted in the store again.
_FRESH_SECONDS = 60.0
_LIGHT_SECONDS = 0.05


def no_design(design_id: str) -> NotFoundError:
    """Return the error for an id that names no design."""
    return NotFoundError(
        "No design has this design_id: it never existed, or has expired. Ask for the same design "
        "again, or send the patterns that were applied (combiners and phase_shifts) with "
        + ("the link." if "@" in design_id else "the geometry, kernel and noise."),
        "design_id",
    )


@dataclass(eq=False)
class StoredDesign:
    """A design in memory.

    Attributes:
        estimator: for its own noise variance.
        origin: the form in which its kernel came.
        light: whether factoring it again is brief.
        variant: the estimator for the last other noise variance.
        checked_at: when the store last had it.
    """

    estimator: Estimator
    origin: str
    light: bool
    variant: Estimator | None = None
    checked_at: float = field(default_factory=time.monotonic)

    def at_noise(self, noise_variance: float | None) -> Estimator:
        """Return the estimator for `noise_variance`, or for the design's own."""
        if noise_variance is None or noise_variance == self.estimator.noise_variance:
            return self.estimator
        variant = self.variant
        if variant is None or variant.noise_variance != noise_variance:
            variant = self.variant = self.estimator.with_noise(noise_variance)
        return variant


class DesignCache:
    """An id is a digest of the design, so none ever changes."""

    def __init__(self, store: Store, limits: Limits) -> None:
        self._store, self._limits = store, limits
        self._held: SizedCache[StoredDesign] = SizedCache(128 * MIB)

    def save(self, model: Tree, estimator: Estimator) -> str:
        """Store a design for `model`, the hardware and kernel as stored, and return its id."""
        tree = (
            model | {"noise_variance": estimator.noise_variance} | patterns_tree(estimator.patterns)
        )
        record, design_id = records.dump_and_digest(tree)
        self._limits.require(
            "design_storage_bytes", len(record), "stored bytes of designs", "kernel"
        )
        self._store.put_design(design_id, record, self._limits.design_storage_bytes)
        # The factorisation that scored it serves its estimates too.
        self.hold(design_id, estimator, kernel_origin(model["kernel"]))
        return design_id

    def ready(self, design_id: str) -> StoredDesign | None:
        """Return a design if that needs no trip to the store."""
        design = self._held.get(design_id)
        fresh = design is not None and time.monotonic() - design.checked_at < _FRESH_SECONDS
        return design if fresh else None

    def open(self, design_id: str) -> StoredDesign:
        """Return a design, whose estimator is factored at its first use and then kept."""
        return self._still_held(design_id) or self._built(design_id, self._tree(design_id))

    def factor_if_light(self, design_id: str) -> bool:
        """Have a design factored and at hand, unless that is heavy work; say whether it is."""
        if (design := self._still_held(design_id)) is None:
            tree = self._tree(design_id)
            if tree["kernel"].keys() & {"scenario", "taps"}:
                return False  # Building the kernel may be the heaviest part.
            design = self._built(design_id, tree)
        if design.light:
            design.estimator.packed()
        return design.estimator.factored

    def _still_held(self, design_id: str) -> StoredDesign | None:
        if (design := self.ready(design_id)) is not None:
            return design
        if not design_id.isascii() or not design_id.isalnum():
            raise no_design(design_id)
        design = self._held.get(design_id)
        if design is not None and self._store.touch_design(design_id):
            design.checked_at = time.monotonic()
            return design
        self._held.drop(design_id)
        return None

    def _tree(self, design_id: str) -> Tree:
        if (record := self._store.get_design(design_id)) is None:
            raise no_design(design_id)
        return records.load(record, "this design")

    def _built(self, design_id: str, tree: Tree) -> StoredDesign:
        hardware = stored_hardware(tree["hardware"])
        problem = Problem(stored_kernel(tree["kernel"], hardware), hardware, tree["noise_variance"])
        estimator = problem.estimator(stored_patterns(tree))
        return self.hold(design_id, estimator, kernel_origin(tree["kernel"]))

    def hold(self, design_id: str, estimator: Estimator, origin: str) -> StoredDesign:
        """Keep a stored design in memory."""
        kernel, pilots = estimator.kernel(), len(estimator.patterns)
        cost = factoring_cost(estimator.hardware, kernel.footprint, pilots)
        design = StoredDesign(estimator, origin, cost.seconds < _LIGHT_SECONDS)
        return self._held.put(design_id, design, 2 * kernel.nbytes + int(cost.memory))
