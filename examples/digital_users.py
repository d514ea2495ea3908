"""A study to start from: a digital array, four users, and your own estimator beside ours.

Run `python examples/digital_users.py [FOLDER]`. It needs no server, and writes two plots.
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from rispilot import Local

GEOMETRY = {"antennas": 8, "elements": (6, 6)}
HARDWARE = {**GEOMETRY, "rf_chains": 8}
USERS = {"CDL-A": 0, "CDL-B": -5, "CDL-C": -10, "CDL-D": -15}  # each one's model, and SNR in dB
PILOTS = [2, 4, 8, 12, 16, 24, 36, 48]
TRIALS = 40
COHERENCE = 400  # symbols; the users' pilots take len(USERS) of them for each pattern

ris, rng = Local(), np.random.default_rng(0)


def my_estimator(design, received, noise_variance):
    """Put yours here. This one is ridge regression for each antenna, on received (F, Q, M)."""
    shifts = design.phase_shifts
    gram = shifts @ shifts.conj().T + noise_variance * np.eye(design.pilots)
    return (shifts.conj().T @ np.linalg.solve(gram, received)).transpose(0, 2, 1)


def rispilot_estimator(design, received, noise_variance):
    return ris.estimate(design, received).channel


def receive(phase_shifts, channels, noise_variance):
    """Return each antenna's samples, (F, Q, M)."""
    clean = np.einsum("fmn,qn->fqm", channels, phase_shifts)
    return clean + rng.normal(0, (noise_variance / 2) ** 0.5, (*clean.shape, 2)) @ [1, 1j]


def rate(estimate, channel, noise_variance):
    """Return the bits a symbol of a beam that is steered by `estimate`."""
    beam = ris.beamform(estimate, **HARDWARE)
    power = abs(beam.combiner.conj() @ channel @ beam.phase_shifts) ** 2
    return np.log2(1 + power / noise_variance)


def study(method, estimator, pilots):
    """Return the users' mean NMSE in dB, and their spectral efficiency when they take turns."""
    schedule = ris.design(
        kernels=kernels, snr_db=list(USERS.values()), pilots=pilots, method=method, **HARDWARE
    )
    errors, rates = [], []
    for design, truth in zip(schedule.users, channels, strict=True):
        noise = design.noise_variance
        found = estimator(design, receive(design.phase_shifts, truth, noise), noise)
        errors.append(np.sum(abs(found - truth) ** 2) / np.sum(abs(truth) ** 2))
        rates += [rate(*pair, noise) for pair in zip(found, truth, strict=True)]
    overhead = len(USERS) * pilots / COHERENCE
    return 10 * np.log10(np.mean(errors)), (1 - overhead) * np.mean(rates)


scenarios = [{"model": model} for model in USERS]
kernels = [ris.scenario_kernel(scenario=each, **GEOMETRY) for each in scenarios]
channels = [
    ris.scenario_channels(scenario=each, frames=TRIALS, seed=seed, **GEOMETRY)
    for seed, each in enumerate(scenarios)
]
schemes = {
    "yours, random patterns": ("random", my_estimator),
    "MMSE, random patterns": ("random", rispilot_estimator),
    "MMSE, designed patterns": ("armo-joint", rispilot_estimator),
}
results = {name: np.array([study(*how, q) for q in PILOTS]) for name, how in schemes.items()}

folder = Path(*sys.argv[1:2])
folder.mkdir(parents=True, exist_ok=True)
plots = {"nmse.png": "NMSE, dB", "spectral_efficiency.png": "bit/s/Hz after pilot overhead"}
for column, (file, label) in enumerate(plots.items()):
    figure = Figure(layout="constrained")
    axes = figure.subplots(subplot_kw={"xlabel": "pilots", "ylabel": label})
    for name, figures in results.items():
        axes.plot(PILOTS, figures[:, column], "o-", label=name)
    axes.legend()
    axes.grid()
    figure.savefig(folder / file, dpi=150)
for name, figures in results.items():
    best = figures[:, 1].argmax()
    print(
        f"{name}: at best {figures[best, 1]:.2f} bit/s/Hz, with {PILOTS[best]} pilots; "
        f"NMSE with 16 pilots {figures[PILOTS.index(16), 0]:.1f} dB"
    )
