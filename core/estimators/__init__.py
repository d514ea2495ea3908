"""Channel estimators."""

from rispilot.core.estimators.estimator import Estimate, Estimator, EstimatorName, estimate_cost
from rispilot.core.estimators.received import Received
from rispilot.core.estimators.sequential import SequentialEstimator

__all__ = [
    "Estimate",
    "Estimator",
    "EstimatorName",
    "Received",
    "SequentialEstimator",
    "estimate_cost",
]
