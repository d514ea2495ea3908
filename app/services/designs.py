"""Stored designs, and their factored estimators."""

import time
from dataclasses import dataclass, field

from app.errors import NotFoundError
from app.schemas.replies import DesignReply
from app.schemas.requests import EstimateRequest
from app.services.budget import Footprint
from app.services.cache import SizedCache
from app.services.hardware import build_hardware
from app.services.kernels import footprint, origin, restore_kernel
from app.services.pilots import state_indices
from app.settings import MIB, Limits
from app.store import Store, records
from app.store.records import Tree
from core.designs import Design, Problem
from core.estimators import Estimator
from core.patterns import Patterns

# A design in memory is trusted this long before its use is noted in the store again.
_FRESH_SECONDS = 60.0


def gone(design_id: str) -> NotFoundError:
    """Return the error for an id that names no design."""
    return NotFoundError(
        "No design has this design_id: it never existed, or has expired. Post the same /design "
        "request again, or send the patterns that were applied (combiners and phase_shifts) with "
        + ("the link." if "@" in design_id else "the geometry, kernel and noise."),
        "design_id",
    )


def patterns_tree(patterns: Patterns) -> Tree:
    """Return the stored form of `patterns`."""
    return {"combiners": patterns.combiners, "phase_shifts": patterns.phase_shifts}


def stored_patterns(tree: Tree) -> Patterns:
    """Undo `patterns_tree`."""
    return Patterns(tree["combiners"], tree["phase_shifts"])


def design_reply(
    design_id: str, method: str, problem: Problem, made: Design, warnings: list[str]
) -> DesignReply:
    """Return what a caller is told of a design."""
    patterns = made.patterns
    return DesignReply(
        design_id=design_id,
        method=method,
        pilots=len(patterns),
        combiners=patterns.combiners,
        phase_shifts=patterns.phase_shifts,
        state_indices=state_indices(patterns, problem.hardware),
        noise_variance=problem.noise_variance,
        predicted_nmse_db=made.nmse_db,
        bound_nmse_db=problem.bound_db(len(patterns), patterns.energy()),
        mutual_information_bits=made.posterior.information_bits,
        warnings=warnings,
    )


@dataclass(eq=False)
class OpenDesign:
    """A stored design in memory; `variant` is its estimator for the last overriding noise."""

    estimator: Estimator
    footprint: Footprint
    origin: str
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

    def is_quick(self, request: EstimateRequest, products: int) -> bool:
        """Whether the request needs no factoring, and at most `products` multiplications."""
        estimator = self.estimator
        plain = request.pilot_indices is None and request.pilot_symbols is None
        usual = request.estimator == "mmse" and request.noise_variance in (
            None,
            estimator.noise_variance,
        )
        if not (plain and usual and estimator.factored) or request.received is None:
            return False
        size = estimator.hardware.antennas * estimator.hardware.columns
        return request.received.size * (size + len(estimator.patterns)) <= products


class DesignShelf:
    """Designs that belong to no link. An id is a digest of the design, so none ever changes."""

    def __init__(self, store: Store, limits: Limits) -> None:
        self._store, self._limits = store, limits
        self._open: SizedCache[OpenDesign] = SizedCache(128 * MIB)

    def save(self, hardware: Tree, kernel: Tree, problem: Problem, patterns: Patterns) -> str:
        """Store a design and return its id."""
        tree = {"hardware": hardware, "kernel": kernel, "noise_variance": problem.noise_variance}
        tree |= patterns_tree(patterns)
        record, design_id = records.dump(tree), records.digest(tree)
        self._limits.require(
            "design_storage_bytes", len(record), "stored bytes of designs", "kernel"
        )
        self._store.put_design(design_id, record, self._limits.design_storage_bytes)
        return design_id

    def ready(self, design_id: str) -> OpenDesign | None:
        """Return a design if that needs no trip to the store."""
        design = self._open.get(design_id)
        fresh = design is not None and time.monotonic() - design.checked_at < _FRESH_SECONDS
        return design if fresh else None

    def open(self, design_id: str) -> OpenDesign:
        """Return a design, whose estimator is factored at its first use and then kept."""
        if (design := self.ready(design_id)) is not None:
            return design
        if not design_id.isascii() or not design_id.isalnum():
            raise gone(design_id)
        if (design := self._open.get(design_id)) is not None and self._store.touch_design(
            design_id
        ):
            design.checked_at = time.monotonic()
            return design
        self._open.drop(design_id)
        record = self._store.get_design(design_id)
        if record is None:
            raise gone(design_id)
        tree = records.load(record, "this design")
        hardware, patterns = build_hardware(tree["hardware"]), stored_patterns(tree)
        kernel = restore_kernel(tree["kernel"], hardware)
        estimator = Estimator(lambda: kernel, hardware, patterns, tree["noise_variance"])
        size = kernel.nbytes + len(record) + 64 * len(patterns) * (kernel.size + len(patterns))
        return self._open.put(
            design_id, OpenDesign(estimator, footprint(kernel), origin(tree["kernel"])), size
        )
