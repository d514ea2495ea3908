"""Answer a design request."""

from collections.abc import Callable
from functools import partial
from typing import Literal

from app.errors import InputError
from app.schemas.replies import DesignReply
from app.schemas.requests import DesignRequest
from app.services import advice, budget
from app.services.designs import design_reply
from app.services.hardware import build_hardware, describe_hardware
from app.services.kernels import MODEL_FIELDS, footprint, read_kernel, read_noise
from app.services.pilots import has_patterns, read_patterns
from app.services.references import References
from app.services.shapes import refuse_beside
from app.settings import Limits
from core import designs
from core.designs import Design, Method, Problem


def design(request: DesignRequest, stored: References) -> DesignReply:
    """Design pilots, or score the caller's own, and store them."""
    method, limits = _method(request), stored.limits
    limits.require("pilots", request.pilots or 0, "pilots", "pilots")
    if request.link is not None:
        refuse_beside(request, (*MODEL_FIELDS, "noise_variance"), "the link supplies it")
        link = stored.links.current(request.link)
        learner = link.learner
        made = _make(request, learner.problem, learner.design, limits)
        entry = link.design_entry(made.patterns)
        stored.links.keep_design(link, *entry)
        return design_reply(entry[0], method, learner.problem, made, advice.about_learner(learner))
    described = describe_hardware(request, limits)
    hardware = build_hardware(described)
    # Whatever the kernel turns out to be, the design costs at least this.
    least = budget.design(hardware, budget.Footprint(0), request.pilots or 1, method)
    least.require(limits, "pilots")
    prior = read_kernel(request, hardware, limits)
    if prior is None:
        raise InputError("kernel is required, or a link that supplies one.", "kernel")
    problem = Problem(prior.kernel, hardware, read_noise(request, prior.kernel, hardware))
    made = _make(request, problem, partial(designs.design, problem), limits)
    design_id = stored.shelf.save(described, prior.tree, problem, made.patterns)
    return design_reply(design_id, method, problem, made, [])


def _make(
    request: DesignRequest,
    problem: Problem,
    designer: Callable[[int, Method, int], Design],
    limits: Limits,
) -> Design:
    hardware, kernel, method = problem.hardware, footprint(problem.kernel), _method(request)
    if method == "given":
        patterns = read_patterns(request, hardware, limits)
        budget.design(hardware, kernel, len(patterns), method).require(limits, "phase_shifts")
        return designs.score(problem, patterns)
    pilots = request.pilots or 1
    cost = budget.design(hardware, kernel, pilots, method)
    (cost + budget.reply(pilots * hardware.columns, request.encoding)).require(limits, "pilots")
    if request.target_nmse_db is None:
        return designer(pilots, method, request.seed)
    limit = budget.most_pilots(hardware, kernel, method, limits)
    return designs.fewest_pilots(problem, request.target_nmse_db, limit, method, request.seed)


def _method(request: DesignRequest) -> Method | Literal["given"]:
    given = has_patterns(request)
    if given + (request.pilots is not None) + (request.target_nmse_db is not None) != 1:
        raise InputError(
            "Give exactly one of pilots, target_nmse_db and your own patterns.", "pilots"
        )
    if request.method is not None and given != (request.method == "given"):
        raise InputError(
            "method is `given` exactly when you bring your own patterns; drop it.", "method"
        )
    return "given" if given else request.method or "armo-joint"
