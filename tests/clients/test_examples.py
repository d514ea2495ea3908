"""The README and the examples, run as a newcomer would."""

import importlib.util
import re
import subprocess
import sys

import pytest

from tests.support.cases import ROOT
from tests.support.servers import Server, clean_environment


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def snippets(page, language, url):
    found = re.findall(f"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    return [code.replace("http://127.0.0.1:8000", url) for code in found]


def figures(example, server):
    """Return the last figure in dB on each line that the example prints."""
    printed = output(sys.executable, ROOT / "examples" / example, server.url)
    return [float(figure) for figure in re.findall(r"(-?[\d.]+) dB$", printed, re.MULTILINE)]


def run_the_readme(python, url, folder, **options):
    """Run its example in process, and then again with the lines that reach a server."""
    example, with_server = snippets("README.md", "python", url)
    served = example.replace("ris = Local()", with_server)
    assert served != example
    for code in (example, served):
        printed = output(python, "-c", code, cwd=folder, **options)
        measured, predicted = map(float, re.findall(r"(-[\d.]+) dB", printed))
        assert predicted < -10 and measured == pytest.approx(predicted, abs=0.5)


def test_the_readme_example(server, tmp_path):
    run_the_readme(sys.executable, server.url, tmp_path)


def test_the_matlab_example(server, program):
    code = snippets("docs/clients.md", "matlab", server.url)[0] + "disp(size(channel))"
    assert output(program("octave-cli"), "--no-init-file", "--eval", code, cwd=ROOT).split()[
        -2:
    ] == ["4", "64"]


def test_the_simulator_loop(server):
    predicted, measured, lost = figures("simulator_loop.py", server)
    assert predicted <= -15 and measured == pytest.approx(predicted, abs=1) and lost < 0.6


def test_the_moving_user(server):
    alone, predicted, measured, lost = figures("moving_user.py", server)
    assert measured < alone - 8 and -6 < measured - predicted < 3 and lost < 0.2


def test_the_study_of_four_users(tmp_path):
    printed = output(sys.executable, ROOT / "examples" / "digital_users.py", tmp_path)
    rates, errors = (
        [*map(float, re.findall(rf"(-?[\d.]+) {unit}", printed))] for unit in ("bit", "dB")
    )
    assert rates[0] < rates[1] < rates[2] and errors[2] < errors[1] - 1 < errors[0] - 3
    assert {path.name for path in tmp_path.iterdir()} == {"nmse.png", "spectral_efficiency.png"}


def test_the_testbed(server):
    *_, claimed, delivered, best = figures("testbed.py", server)
    assert best > 3 and delivered > best - 0.5 and claimed == pytest.approx(delivered, abs=1)


@pytest.mark.skipif(
    not importlib.util.find_spec("sionna"), reason="the sionna extra is not installed"
)
def test_channels_from_sionna(server):
    predicted, measured = figures("sionna_channels.py", server)
    assert measured < -10 and measured == pytest.approx(predicted, abs=3)


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is no git checkout")
def test_an_install_from_git_has_every_file_of_the_package(tmp_path):
    options = "--no-deps", "--no-build-isolation", "--no-compile", "--target", tmp_path
    output(sys.executable, "-m", "pip", "install", *options, f"git+{ROOT.as_uri()}")
    committed = output(
        "git", "ls-tree", "-r", "--name-only", "HEAD", "app", "core", "rispilot", cwd=ROOT
    )
    package = tmp_path / "rispilot"
    installed = {
        path.relative_to(package).as_posix() for path in package.rglob("*") if path.is_file()
    }
    assert installed == {name.removeprefix("rispilot/") for name in committed.split()}


def test_an_installed_package_runs_the_main_job(tmp_path):
    # By way of the source archive, so that nothing left from another build gets in.
    output(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT)
    (package,) = tmp_path.glob("*.whl")
    output(sys.executable, "-m", "venv", tmp_path / "env")
    programs = tmp_path / "env" / "bin"
    # Only its declared dependencies, at the pinned versions.
    output(programs / "pip", "install", "--no-compile", "-c", ROOT / "requirements.txt", package)
    (own := tmp_path / "own").mkdir()
    for name in ("app", "core"):
        (own / f"{name}.py").write_text("raise SystemExit('the user\\'s own module was imported')")
    inside = {"cwd": own, "env": clean_environment(PYTHONPATH=own)}
    line = "design --scenario CDL-A --antennas 1 --elements 2x2 --pilots 2 --snr-db 0 --out d.npz"
    output(programs / "rispilot", *line.split(), "--method", "dft", **inside)
    output(programs / "rispilot", "plot", "kernel", "d.npz", "--out", "k.png", **inside)
    with Server(
        own, command=[programs / "rispilot"], RISPILOT_POOL_SIZE=1, PYTHONPATH=own
    ) as served:
        run_the_readme(programs / "python", served.url, own, env=inside["env"])
