"""Channel estimators."""

from rispilot.core.estimators.estimator import (
    AS_MODELLED,
    Calibration,
    Estimate,
    Estimator,
    EstimatorName,
    Factored,
    estimate_cost,
    factoring_cost,
)
from rispilot.core.estimators.sequential import SequentialEstimator

__all__ = [
    "AS_MODELLED",
    "Calibration",
    "Estimate",
    "Estimator",
    "EstimatorName",
    "Factored",
    "SequentialEstimator",
    "estimate_cost",
    "factoring_cost",
]
