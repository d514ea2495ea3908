"""Channel estimators."""

from rispilot.core.estimators.estimator import Estimate, Estimator, EstimatorName, estimate_cost
from rispilot.core.estimators.sequential import SequentialEstimator

__all__ = [
    "Estimate",
    "Estimator",
    "EstimatorName",
    "SequentialEstimator",
    "estimate_cost",
]
