"""Read a request for a design."""

import re
import time
from bisect import bisect_left
from typing import Any, NamedTuple

from rispilot.app.errors import InputError
from rispilot.app.schemas.requests import DesignRequest, ProblemSpec
from rispilot.app.schemas.shapes import refuse_beside
from rispilot.app.services.reading.hardware import read_hardware
from rispilot.app.services.reading.kernels import MODEL_FIELDS, read_kernel, read_noise
from rispilot.app.services.reading.pilots import has_patterns, read_patterns
from rispilot.app.services.stored.catalogue import Catalogue
from rispilot.app.services.stored.links import Link
from rispilot.app.settings import Limits
from rispilot.app.store.records import Tree
from rispilot.core.cost import Cost
from rispilot.core.designs import Method, Problem, design_cost
from rispilot.core.hardware import Hardware
from rispilot.core.kernels import Footprint
from rispilot.core.patterns import Patterns

# A search for the fewest pilots makes about this many designs of the final size.
_DESIGNS_IN_A_SEARCH = 4


class User(NamedTuple):
    """Whose channel a design is for: a link's, or one with this hardware and kernel as stored."""

    problem: Problem
    source: Link | Tree


class Target(NamedTuple):
    """An NMSE to reach, with no more than `most_pilots`."""

    nmse_db: float
    most_pilots: int


class DesignJob(NamedTuple):
    """`goal` is a pilot count, a target, or patterns to score; `listed` users came as a list."""

    users: list[User]
    listed: bool
    goal: int | Target | Patterns
    method: Method
    seed: int
    store: bool


def read_design(request: DesignRequest, stored: Catalogue) -> DesignJob:
    """Return what is to be designed."""
    given, limits = has_patterns(request), stored.limits
    if given + (request.pilots is not None) + (request.target_nmse_db is not None) != 1:
        raise InputError(
            "Give exactly one of pilots, target_nmse_db and your own patterns.", "pilots"
        )
    if request.method is not None and given != (request.method == "given"):
        raise InputError(
            "method is `given` exactly when you bring your own patterns; drop it.", "method"
        )
    limits.require("pilots", request.pilots or 0, "pilots", "pilots")
    method = "armo-joint" if request.method is None or request.method == "given" else request.method
    if request.link is None and request.links is None:
        users = _with_kernels(request, None if given else method, limits)
    else:
        users = _with_links(request, stored)
    goal = _goal(request, [user.problem for user in users], method, limits)
    listed = bool(request.kernels or request.links)
    return DesignJob(users, listed, goal, method, request.seed, request.store)


def _with_links(request: DesignRequest, stored: Catalogue) -> list[User]:
    supplied = *MODEL_FIELDS, "noise_variance", "kernels", "direct_kernels"
    refuse_beside(request, supplied, "the link supplies it")
    ids = _listed(request, "link")
    if len(set(ids)) < len(ids):
        raise InputError("links names a link twice; each may come once.", "links")
    first, *others = links = [stored.links.current(link) for link in ids]
    for link in others:
        if differences := first.model.hardware.differences(link.model.hardware):
            raise InputError(
                f"Links on one schedule need the same hardware, but {first.id} and {link.id} "
                f"differ in {', '.join(differences)}.",
                "links",
            )
    return [User(link.learner.unknown(), link) for link in links]


def _with_kernels(request: DesignRequest, method: Method | None, limits: Limits) -> list[User]:
    hardware, described = read_hardware(request, limits)
    kernels = _listed(request, "kernel")
    # Whatever the kernels turn out to be, the design costs at least this.
    for pilots, field in ((1, "elements"), (request.pilots or 1, "pilots")):
        least = design_cost(hardware, Footprint(separable=True), pilots, method)
        limits.afford(least, field)
    limits.afford(sum([least] * len(kernels), Cost()), "kernels")
    each = {"direct_kernel": _listed(request, "direct_kernel")}
    each |= {name: getattr(request, name) or [None] for name in ("noise_variance", "snr_db")}
    for name, values in each.items():
        if len(values) not in (1, len(kernels)):
            counts = f"{name} has {len(values)} values for {len(kernels)} kernels."
            raise InputError(f"{counts} Give one, or one for each.", name)
    users: list[User] = []
    started = time.monotonic()
    for index, kernel in enumerate(kernels):
        own = {name: values[index % len(values)] for name, values in each.items()}
        alone = request.model_copy(update=own | {"kernel": kernel})
        if users:  # Each kernel may be within the limits, and all of them far beyond.
            held = sum(user.problem.kernel.nbytes for user in users)
            limits.afford(Cost(time.monotonic() - started, held), "kernels")
        try:
            users.append(_user(alone, hardware, described, limits))
        except InputError as error:
            if request.kernels is None:
                raise
            field = re.sub("^kernel", "kernels", error.field)
            raise InputError(f"For user {index}, counted from 0: {error}", field) from None
    return users


def _user(request: ProblemSpec, hardware: Hardware, described: Tree, limits: Limits) -> User:
    prior = read_kernel(request, hardware, limits)
    if prior is None:
        raise InputError("kernel is required, or a link that supplies one.", "kernel")
    problem = Problem(prior.kernel, hardware, read_noise(request, prior.kernel, hardware))
    return User(problem, {"hardware": described, "kernel": prior.tree})


def _listed(request: DesignRequest, field: str) -> list[Any]:
    """Return the values of a field that may come in the plural."""
    several: list[Any] | None = getattr(request, f"{field}s")
    if several is None:
        return [getattr(request, field)]
    refuse_beside(request, [field], f"{field}s stands in its place")
    return several


def _goal(
    request: DesignRequest, problems: list[Problem], method: Method, limits: Limits
) -> int | Target | Patterns:
    hardware = problems[0].hardware

    def designing(pilots: int, method: Method | None) -> Cost:
        return sum(
            (design_cost(hardware, user.kernel.footprint, pilots, method) for user in problems),
            Cost(),
        )

    if has_patterns(request):
        patterns = read_patterns(request, hardware, limits)
        limits.afford(designing(len(patterns), None), "phase_shifts")
        return patterns

    def cost(pilots: int) -> Cost:
        entries = hardware.columns + hardware.combines * hardware.rf_chains * hardware.antennas
        return designing(pilots, method) + limits.reply_cost(pilots * entries, request.encoding)

    def too_many(pilots: int) -> bool:
        return not limits.allows(cost(pilots).repeated(_DESIGNS_IN_A_SEARCH))

    limits.afford(cost(1), "elements")
    limits.afford(cost(request.pilots or 1), "pilots")
    if request.target_nmse_db is None:
        return request.pilots or 1
    most = bisect_left(range(1, limits.pilots + 1), True, key=too_many)
    return Target(request.target_nmse_db, max(most, 1))
