"""Read a request for a design."""

from bisect import bisect_left
from typing import NamedTuple

from rispilot.app.errors import InputError
from rispilot.app.schemas.requests import DesignRequest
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
    """`goal` is a number of pilots, a target, or patterns to score."""

    user: User
    goal: int | Target | Patterns
    method: Method
    seed: int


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
    user = _user(request, None if given else method, stored)
    return DesignJob(user, _goal(request, user.problem, method, limits), method, request.seed)


def _user(request: DesignRequest, method: Method | None, stored: Catalogue) -> User:
    if request.link is not None:
        refuse_beside(request, (*MODEL_FIELDS, "noise_variance"), "the link supplies it")
        link = stored.links.current(request.link)
        return User(link.learner.problem, link)
    hardware, described = read_hardware(request, stored.limits)
    # Whatever the kernel turns out to be, the design costs at least this.
    stored.limits.afford(design_cost(hardware, Footprint(), request.pilots or 1, method), "pilots")
    prior = read_kernel(request, hardware, stored.limits)
    if prior is None:
        raise InputError("kernel is required, or a link that supplies one.", "kernel")
    problem = Problem(prior.kernel, hardware, read_noise(request, prior.kernel, hardware))
    return User(problem, {"hardware": described, "kernel": prior.tree})


def _goal(
    request: DesignRequest, problem: Problem, method: Method, limits: Limits
) -> int | Target | Patterns:
    hardware, kernel = problem.hardware, problem.kernel.footprint
    if has_patterns(request):
        patterns = read_patterns(request, hardware, limits)
        limits.afford(design_cost(hardware, kernel, len(patterns), None), "phase_shifts")
        return patterns

    def cost(pilots: int) -> Cost:
        sending = limits.reply_cost(pilots * hardware.columns, request.encoding)
        return design_cost(hardware, kernel, pilots, method) + sending

    def too_many(pilots: int) -> bool:
        return not limits.allows(cost(pilots).repeated(_DESIGNS_IN_A_SEARCH))

    limits.afford(cost(request.pilots or 1), "pilots")
    if request.target_nmse_db is None:
        return request.pilots or 1
    most = bisect_left(range(1, limits.pilots + 1), True, key=too_many)
    return Target(request.target_nmse_db, max(most, 1))
