"""Channel estimators."""

from core.estimators.estimator import Estimate, Estimator, EstimatorName
from core.estimators.received import Received
from core.estimators.sequential import SequentialEstimator

__all__ = ["Estimate", "Estimator", "EstimatorName", "Received", "SequentialEstimator"]
