import shutil
import subprocess
import sys

import pytest

from tests.support.cases import ROOT


@pytest.mark.parametrize("another", [False, True])
def test_make_passes_over_a_python_that_is_too_new(tmp_path, another):
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    shutil.copy(ROOT / ".python-version", tmp_path)
    (programs := tmp_path / "bin").mkdir()
    (programs / "dirname").symlink_to(shutil.which("dirname"))
    (programs / "python3").write_text(
        f'#!/bin/sh\nexec {sys.executable} -c "import sys; sys.version_info = (3, 15, 0)\n$2" $3\n'
    )
    (programs / "python3.14").write_text(
        f'#!/bin/sh\n[ "$1" = -c ] && exec {sys.executable} "$@"\necho 3.14 "$@"\n'
        if another
        else ""
    )
    for name in ("python3", "python3.14")[: 1 + another]:
        (programs / name).chmod(0o755)
    done = subprocess.run(
        [tmp_path / "scripts/make-venv"], env={"PATH": programs}, capture_output=True, text=True
    )
    if another:
        assert done.stdout == "3.14 -m venv --clear .venv\n"
    else:
        assert done.returncode == 1 and "Python 3.14" in done.stderr
