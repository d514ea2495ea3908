"""Design pilots, or score the caller's own, and store them."""

from collections.abc import Sequence
from functools import partial

from rispilot.app.schemas.replies import DesignReply, UserReply
from rispilot.app.schemas.wire import require_finite
from rispilot.app.services.operations import advice
from rispilot.app.services.reading.design import DesignJob, Target
from rispilot.app.services.reading.pilots import band_axis
from rispilot.app.services.stored.catalogue import Catalogue
from rispilot.app.services.stored.forms import plain_combiners
from rispilot.app.services.stored.links import Link
from rispilot.app.store.records import Tree
from rispilot.core import designs
from rispilot.core.designs import Design, Problem
from rispilot.core.estimators import Estimator
from rispilot.core.learners import next_design
from rispilot.core.patterns import Patterns


def design(job: DesignJob, stored: Catalogue) -> DesignReply:
    """Return the design, once each user's is stored."""
    made, design_ids, warnings = _make(job), list[str | None](), []
    require_finite(made.nmse_db)  # Scoring is lazy, and must fail before anything is stored.
    for (_, source), estimator in zip(job.users, made.estimators, strict=True):
        design_ids.append(_saved(source, estimator, stored) if job.store else None)
        if isinstance(source, Link):
            whose = f"Link {source.id}: " * job.listed
            warnings += [whose + warning for warning in advice.about_learner(source.learner)]
    method = "given" if isinstance(job.goal, Patterns) else job.method
    return design_reply(design_ids, method, made, warnings, job.listed)


def design_reply(
    design_ids: Sequence[str | None],
    method: str,
    made: Design,
    warnings: list[str],
    listed: bool = False,
) -> DesignReply:
    """Return what a caller is told of a design; `listed` tells of each user apart."""
    patterns = made.patterns
    energy = made.estimators[0].measurement.cascaded.energy()
    users = [
        UserReply(
            design_id=design_id,
            noise_variance=problem.noise_variance,
            predicted_nmse_db=estimator.nmse_db,
            bound_nmse_db=min(
                problem.bound_db(len(patterns), energy),
                estimator.nmse_db if _bound_is_rough(problem, estimator) else 0.0,
            ),
            mutual_information_bits=estimator.whole.information_bits,
        )
        for design_id, problem, estimator in zip(
            design_ids, made.users.problems, made.estimators, strict=True
        )
    ]
    noise_variances = {user.noise_variance for user in users}
    return DesignReply(
        design_id=None if listed else design_ids[0],
        method=method,
        pilots=len(patterns),
        rf_chains=patterns.chains,
        subcarriers=band_axis(made.users.hardware).get("S"),
        combiners=plain_combiners(patterns),
        phase_shifts=patterns.phase_shifts,
        state_indices=made.users.hardware.state_indices(patterns.phase_shifts),
        noise_variance=noise_variances.pop() if len(noise_variances) == 1 else None,
        predicted_nmse_db=made.nmse_db,
        bound_nmse_db=made.users.mean_db(user.bound_nmse_db for user in users),
        mutual_information_bits=sum(user.mutual_information_bits for user in users),
        users=users if listed else None,
        warnings=warnings,
    )


def _bound_is_rough(problem: Problem, estimator: Estimator) -> bool:
    """Eigenvalues in single precision, or of a band's mean, may put it above what was reached."""
    return estimator.joint or problem.approximate or problem.kernel.footprint.iterative


def _saved(source: Link | Tree, estimator: Estimator, stored: Catalogue) -> str:
    if not isinstance(source, Link):
        return stored.designs.save(source, estimator)
    design_id, record = source.design_entry(estimator.patterns)
    stored.links.keep_design(source, design_id, record)
    return design_id


def _make(job: DesignJob) -> Design:
    problems, goal = [user.problem for user in job.users], job.goal
    if isinstance(goal, Patterns):
        return designs.score(problems, goal)
    learners = [user.source.learner for user in job.users if isinstance(user.source, Link)]
    search = partial(designs.design, problems)
    if learners:
        search = partial(next_design, learners, problems=problems)
    make = partial(search, method=job.method, seed=job.seed)
    if not isinstance(goal, Target):
        return make(goal)
    # Fewer pilots would leave no room for the repeat that shows the noise.
    least = 1 + max((learner.probes(2).repeat for learner in learners), default=0)
    return designs.fewest_pilots(problems, goal.nmse_db, goal.most_pilots, make, least)
