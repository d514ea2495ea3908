import shutil
import subprocess
import sys

from tests.support.cases import ROOT

# One step of v <- phase(U v), for U = [[2]] and v = [1].
ASCEND = """
import numpy as np
from rispilot.core.compiled.solver import ascend
vector = np.array([[1.0], [0.0]])
ascend(np.array([[[2.0]], [[0.0]]]), vector, 1, 1)
print(vector[0, 0], sum(ascend.stats.cache_hits.values()))
"""


def test_cached_machine_code_follows_a_change_in_a_callees_file(tmp_path):
    for folder, place in (("rispilot", "rispilot"), ("core", "rispilot/core")):
        shutil.copytree(
            ROOT / folder, tmp_path / place, ignore=shutil.ignore_patterns("__pycache__")
        )

    def run():
        return subprocess.check_output([sys.executable, "-c", ASCEND], cwd=tmp_path).split()

    assert (run(), run()) == ([b"1.0", b"0"], [b"1.0", b"1"])
    packed = tmp_path / "rispilot/core/compiled/packed.py"
    packed.write_text(packed.read_text().replace("out_real[i] += a *", "out_real[i] -= a *"))
    assert run() == [b"-1.0", b"0"]
