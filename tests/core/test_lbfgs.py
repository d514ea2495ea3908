import numpy as np

from rispilot.core.designs.lbfgs import minimise

CURVATURES = np.linspace(1, 3, 20)


def bowl(point):
    return CURVATURES @ point**2, 2 * CURVATURES * point


def search(start, evaluations, first_step, trusting):
    asked = []

    def cost(point):
        asked.append(point)
        return bowl(point)

    best = minimise(cost, start, evaluations, first_step, lambda *_: False, trusting)
    return bowl(best)[0], len(asked)


def test_a_trusting_search_goes_a_step_further_for_the_same_gradients(rng):
    start = rng.normal(size=20)
    value, asked = search(start, 2, 1.0, trusting=True)
    assert (value, asked + 1) == search(start, 3, 1.0, trusting=False)
    assert value < search(start, 2, 1.0, trusting=False)[0] / 2


def test_no_step_is_trusted_after_one_that_was_too_long(rng):
    start = rng.normal(size=20)
    assert search(start, 2, 15.0, trusting=True) == search(start, 2, 15.0, trusting=False)
    assert search(start, 2, 15.0, trusting=True)[0] < bowl(start)[0]
