"""Design pilots, or score the caller's own, and store them."""

from rispilot.app.schemas.replies import DesignReply
from rispilot.app.services.operations import advice
from rispilot.app.services.reading.design import DesignJob, Target
from rispilot.app.services.stored.catalogue import Catalogue
from rispilot.app.services.stored.links import Link
from rispilot.core import designs
from rispilot.core.designs import Design, Problem
from rispilot.core.patterns import Patterns


def design(job: DesignJob, stored: Catalogue) -> DesignReply:
    """Return the design, once it is stored."""
    (problem, source), made = job.user, _make(job)
    method = "given" if isinstance(job.goal, Patterns) else job.method
    if not isinstance(source, Link):
        return design_reply(stored.designs.save(source, problem, made), method, problem, made, [])
    design_id, record = source.design_entry(made.patterns)
    stored.links.keep_design(source, design_id, record)
    return design_reply(design_id, method, problem, made, advice.about_learner(source.learner))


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
        state_indices=problem.hardware.state_indices(patterns.phase_shifts),
        noise_variance=problem.noise_variance,
        predicted_nmse_db=made.nmse_db,
        bound_nmse_db=problem.bound_db(len(patterns), patterns.energy()),
        mutual_information_bits=made.posterior.information_bits,
        warnings=warnings,
    )


def _make(job: DesignJob) -> Design:
    (problem, source), goal, method, seed = job
    if isinstance(goal, Patterns):
        return designs.score(problem, goal)
    if isinstance(goal, Target):
        return designs.fewest_pilots(problem, goal.nmse_db, goal.most_pilots, method, seed)
    if isinstance(source, Link):
        return source.learner.design(goal, method, seed)
    return designs.design(problem, goal, method, seed)
