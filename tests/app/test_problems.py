import numpy as np
import pytest

from rispilot.app.http.problems import explain


@pytest.mark.parametrize(
    "error", [ZeroDivisionError(), FloatingPointError(), np.linalg.LinAlgError()]
)
def test_a_numerical_failure_is_ours_and_not_the_callers(error):
    assert explain(error).status == 500
