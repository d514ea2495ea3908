"""The fast greedy design against Algorithm 1, Pymanopt and the independent yardstick."""

import numpy as np
import pymanopt

from benchmarks.harness import NOISE, paper, timed
from rispilot.core.designs.greedy import greedy
from rispilot.core.designs.paper import TOLERANCE, algorithm_1
from tests.support.cases import outside

PILOTS = (16, 45, 100, 200)


def conjugate_gradient(form, vector, modulus):
    """Pymanopt in place of the paper's inner loop, with exact gradients and a like tolerance."""
    manifold, start = pymanopt.manifolds.ComplexCircle(len(vector)), vector / modulus
    unit = form / np.vdot(start, form @ start).real
    cost = pymanopt.function.numpy(manifold)(lambda v: -np.vdot(v, unit @ v).real)
    gradient = pymanopt.function.numpy(manifold)(lambda v: -2 * unit @ v)
    # A step gains about N / 4 times the squared gradient, so this is Algorithm 1's stopping rule.
    tolerance = (4 * TOLERANCE / len(vector)) ** 0.5
    optimizer = pymanopt.optimizers.ConjugateGradient(verbosity=0, min_gradient_norm=tolerance)
    problem = pymanopt.Problem(manifold, cost, euclidean_gradient=gradient)
    best = modulus * optimizer.run(problem, initial_point=start).point
    return best, np.vdot(best, form @ best).real


def accuracy(bench):
    bench.table(
        "`armo` less Algorithm 1, NMSE in dB (at most 0.1)",
        "Case",
        *(f"{q} pilots" for q in PILOTS),
    )
    for case in bench.cases:
        made = (bench.design(case, 1, pilots=q, method="armo", seed=bench.seed)[0] for q in PILOTS)
        gaps = (design.predicted_nmse_db - paper(case, design.pilots).nmse_db for design in made)
        bench.row(case, *(bench.at_most(gap, 0.1) for gap in gaps))


def speed(bench):
    columns = "Algorithm 1, s", "Pymanopt, s", "`core`, ms", "HTTP, ms"
    ratios = "Against Algorithm 1 (200x)", "Against Pymanopt (100x)", "Through HTTP (50x)"
    bench.table("`armo` speed, 200 pilots", "Case", *columns, *ratios)
    for case in bench.cases:
        slow = paper(case, 200).seconds
        _, peer = timed(
            lambda c=case: algorithm_1(c.problem(), 200, bench.rng(), conjugate_gradient)
        )
        _, fast = timed(lambda c=case: greedy(c.problem(), 200, bench.rng()), 15)
        _, served = bench.design(case, 9, pilots=200, method="armo")
        judged = (
            bench.at_least(slow / fast, 200),
            bench.at_least(peer / fast, 100),
            bench.at_least(slow / served, 50),
        )
        bench.row(case, slow, peer, 1e3 * fast, 1e3 * served, *judged)


def baseline(bench):
    """Our Algorithm 1 is the baseline of every ratio, so it must be as quick as another's."""
    if (other := outside("yardstick")) is None:
        return
    bench.table(
        "`armo-paper` against the yardstick, 100 pilots",
        "Case",
        "NMSE difference, dB",
        "Time (1.2x)",
    )
    for case in bench.cases:
        theirs, seconds = timed(lambda c=case: other.paper_armo(c.kernel, c.antennas, 100, NOISE))
        ours = paper(case, 100)
        gap = abs(ours.nmse_db - other.nmse_db(case.kernel, other.observation(*theirs), NOISE))
        bench.row(
            case, bench.at_most(gap, 0.1), bench.at_most(ours.seconds / seconds, 1.2, "{:.2f}x")
        )


PARTS = accuracy, speed, baseline
