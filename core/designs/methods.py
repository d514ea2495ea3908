"""Design pilots by a named method, score them, and find the fewest that reach a target."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from rispilot.core.arrays import complex_normal
from rispilot.core.cost import Cost
from rispilot.core.designs.anchors import held
from rispilot.core.designs.baselines import dft, ice_filling, ice_filling_cost
from rispilot.core.designs.greedy import greedy, greedy_cost
from rispilot.core.designs.joint import joint, joint_cost
from rispilot.core.designs.paper import algorithm_1, algorithm_1_cost
from rispilot.core.designs.problem import Problem
from rispilot.core.designs.users import MOST_BINS, Users
from rispilot.core.errors import InputError
from rispilot.core.estimators import Estimator, factoring_cost
from rispilot.core.hardware import Hardware
from rispilot.core.kernels import Footprint
from rispilot.core.kernels.iterative import eigenpairs_cost
from rispilot.core.patterns import Patterns

Method = Literal["armo-joint", "armo", "armo-paper", "ice-filling", "dft", "random"]
# With packet offsets: the pilots for each direction that is looked at, and the share held.
_PACKETS_EACH, _HELD, _PACKET_CANDIDATES = 3, 0.4, 4


class _Search(NamedTuple):
    """A method offers one or more candidates, and the exact score picks among them."""

    run: Callable[[Users, int, np.random.Generator], list[Patterns]]
    cost: Callable[[Hardware, Footprint, int], Cost] = lambda *_: Cost()


_METHODS: dict[Method, _Search] = {
    "armo-joint": _Search(joint, joint_cost),
    "armo": _Search(lambda users, *job: [users.as_one(greedy, *job)], greedy_cost),
    "armo-paper": _Search(lambda users, *job: [users.as_one(algorithm_1, *job)], algorithm_1_cost),
    "ice-filling": _Search(lambda users, *job: [users.as_one(ice_filling, *job)], ice_filling_cost),
    "dft": _Search(lambda users, pilots, _: [dft(users.hardware, pilots)]),
    "random": _Search(lambda users, pilots, rng: [users.hardware.draw(pilots, rng)]),
}

Problems = Problem | Sequence[Problem]


@dataclass(frozen=True, eq=False)
class Design:
    """Patterns, with an estimator for each of the users who share them."""

    users: Users
    patterns: Patterns
    estimators: Sequence[Estimator]

    @property
    def nmse_db(self) -> float:
        """The users' mean NMSE."""
        return self.users.mean_db(estimator.nmse_db for estimator in self.estimators)

    @property
    def worst_nmse_db(self) -> float:
        """The highest of the users' NMSEs."""
        return max(estimator.nmse_db for estimator in self.estimators)


def score(problems: Problems, patterns: Patterns) -> Design:
    """Return `patterns` as a design, whose errors are predicted in double precision."""
    users = Users.of(problems)
    return Design(users, patterns, [problem.estimator(patterns) for problem in users.problems])


def design(problems: Problems, pilots: int, method: Method = "armo-joint", seed: int = 0) -> Design:
    """Return `pilots` patterns that the hardware allows; the same arguments give the same ones."""
    users = Users.of(problems)
    if reason := objection(method, users.hardware, len(users.problems)):
        raise InputError(reason, "method")
    rng = np.random.default_rng(seed)
    candidates = _METHODS[method].run(users, pilots, rng)
    if users.hardware.packet_offsets and method in ("armo-joint", "armo"):
        candidates = _overlapping(users, pilots, method, candidates[0], rng)
    scored = [score(problems, patterns) for patterns in dict.fromkeys(candidates)]
    return min(scored, key=lambda made: made.nmse_db) if len(scored) > 1 else scored[0]


def _overlapping(
    users: Users, pilots: int, method: Method, aimed: Patterns, rng: np.random.Generator
) -> list[Patterns]:
    """Return `aimed`, and patterns that have enough in common for their phases to be found.

    Aimed pilots each see something else, so only a direct path ties them together. The others
    are parts of fewer such pilots, put together at random.
    """
    hardware = users.hardware
    few = _METHODS[method].run(users, -(-pilots // _PACKETS_EACH), rng)[0]
    weights = complex_normal(rng, pilots, len(few))
    antennas, lines = hardware.settings(few)
    mixed = hardware.patterns(np.tensordot(weights.conj(), antennas, 1), weights @ lines)
    anchor = few.select(slice(1))
    return [aimed, mixed, *(held(each, anchor, _HELD, hardware, rng) for each in (aimed, mixed))]


def objection(method: Method, hardware: Hardware, users: int) -> str | None:
    """Return why a method has no meaning for this receiver or these users, if it has none."""
    if method == "armo-paper" and max(hardware.rf_chains, users) > 1:
        return (
            "armo-paper is the paper's Algorithm 1, which knows one RF chain and one user. "
            "Use armo or armo-joint."
        )
    if method == "ice-filling" and hardware.digital:
        return "ice-filling designs only combiners, and a digital receiver has none. Use random."
    return None


def design_cost(hardware: Hardware, kernel: Footprint, pilots: int, method: Method | None) -> Cost:
    """Return one user's cost of a design with its score and bound; with no method, of those."""
    cost = factoring_cost(hardware, kernel, pilots) + Cost.of(
        0, kernel.entries / (1 + kernel.single)
    )
    if kernel.iterative:
        rows = pilots * hardware.rf_chains
        cost += eigenpairs_cost(kernel, hardware.antennas, hardware.size, rows)
    if method is None:
        return cost
    search = _METHODS[method].cost(hardware, kernel, pilots)
    if hardware.packet_offsets:
        cost = cost.repeated(_PACKET_CANDIDATES)
    bins = min(kernel.nodes, MOST_BINS[0]) if method == "armo-joint" else 0
    return (
        cost
        + search.repeated(max(bins, 1))
        + Cost.of(bins * kernel.products, 2 * bins * kernel.entries)
    )


def fewest_pilots(
    problems: Problems, target_db: float, limit: int, make: Callable[[int], Design], least: int = 1
) -> Design:
    """Return a design in which every user reaches `target_db`, where with one pilot fewer not.

    Args:
        problems: the users.
        target_db: an NMSE.
        limit: the most pilots.
        make: designs for those users, given a number of pilots.
        least: the fewest pilots to try.

    Raises:
        InputError: `limit` pilots do not reach it.
    """

    def bound_db(pilots: int) -> float:
        return max(problem.bound_db(pilots) for problem in Users.of(problems).problems)

    count = max(_first_bound_below(bound_db, target_db, limit), min(least, limit))
    if bound_db(count) > target_db:
        raise _out_of_reach(target_db, limit, f"no design can pass {bound_db(limit):.2f}")
    failed, stride = count - 1, 1
    while (reached := make(count)).worst_nmse_db > target_db:
        if count == limit:
            raise _out_of_reach(
                target_db, limit, f"this method reaches {reached.worst_nmse_db:.2f}"
            )
        # The gap to the bound changes slowly, so the bound tells how far to go.
        gap = reached.worst_nmse_db - bound_db(count)
        likely = _first_bound_below(bound_db, target_db - gap, limit)
        failed, count = count, min(max(likely, count + stride), max(4 * count, 16), limit)
        stride *= 2
    stride = 1
    while count - failed > 1:
        fewer = max(count - stride, (failed + count) // 2)
        trial = make(fewer)
        if trial.worst_nmse_db <= target_db:
            count, reached, stride = fewer, trial, stride * 2
        else:
            failed = fewer
    return reached


def _first_bound_below(bound_db: Callable[[int], float], target_db: float, limit: int) -> int:
    # Doubling first, since a large kernel finds only as many eigenvalues as it is asked for.
    least, most = 1, min(32, limit)
    while most < limit and bound_db(most) > target_db:
        least, most = most + 1, min(2 * most, limit)
    counts = range(least, most)
    return least + bisect_left(counts, True, key=lambda pilots: bound_db(pilots) <= target_db)


def _out_of_reach(target_db: float, limit: int, best: str) -> InputError:
    return InputError(
        f"target_nmse_db {target_db:g} is out of reach: with the limit of {limit} pilots "
        f"{best} dB. Relax the target or lower the noise.",
        "target_nmse_db",
    )
