"""Discrete states, a direct path and phase drift, through HTTP."""

import numpy as np

from benchmarks.armo import PILOTS
from benchmarks.harness import NOISE, Case, paper
from tests.support.cases import drift, gaussian_channels, nmse_db, normal, radio, site

DIRECT = 1e6
LOSSY = 10 ** (-5 / 20) * np.exp(2j * np.pi / 3 * np.arange(2))


def few_bits(bench):
    for bits, allowed in ((1, 1.0), (2, 0.0)):
        title = f"{bits}-bit phases: dB above continuous Algorithm 1 ({allowed:g}), speed (5x)"
        bench.table(title, "Case", *(f"{q} pilots" for q in PILOTS))
        for case in bench.cases:
            cells = []
            for pilots in PILOTS:
                design, seconds = bench.design(case, pilots=pilots, phase_bits=bits)
                slow = paper(case, pilots)
                gap = bench.at_most(design.predicted_nmse_db - slow.nmse_db, allowed)
                cells.append(f"{gap}, {bench.at_least(slow.seconds / seconds, 5)}")
            bench.row(case, *cells)


def lossy_states(bench):
    title = "Two states 5 dB down and 120 degrees apart, 64 pilots"
    bench.table(title, "Case", "Algorithm 1 rounded, dB", "`armo-joint`, dB", "Gain, dB (1.5)")
    for case in bench.cases:
        rounded, ours = (
            bench.design(case, 1, pilots=64, ris_states=LOSSY, method=method)[0].predicted_nmse_db
            for method in ("armo-paper", "armo-joint")
        )
        bench.row(case, rounded, ours, bench.at_least(rounded - ours, 1.5, "{:.2f}"))


def direct_path(bench):
    title = "A direct path 60 dB up, M more pilots, no drift: dB lost (0.5)"
    bench.table(title, "Case", *(f"{q} pilots" for q in PILOTS))
    path = {"direct_path": True, "direct_kernel": DIRECT, "phase_drift": False}
    for case in bench.cases:
        losses = (
            bench.design(case, 1, pilots=q + case.antennas, **path)[0].predicted_nmse_db
            - bench.design(case, 1, pilots=q)[0].predicted_nmse_db
            for q in PILOTS
        )
        bench.row(case, *(bench.at_most(loss, 0.5) for loss in losses))


def phase_drift(bench):
    title = "That path on a 1-bit 16 x 16 surface, one antenna, 300 pilots: measured NMSE in dB"
    bench.table(
        title,
        "Model",
        "No drift, `phase_drift` off",
        "2 degrees, off",
        "2 degrees, default",
        "Cost (1.5)",
    )
    for model in ("CDL-A", "CDL-C"):
        case, rng = Case(1, (16, 16), model), bench.rng()
        cascaded = gaussian_channels(rng, case.kernel, 1, 300)
        channels = np.dstack([cascaded, DIRECT**0.5 * normal(rng, 300, 1, 1)])
        noise, figures = NOISE**0.5 * normal(rng, 300, 300), []
        fields = {
            "phase_bits": 1,
            "direct_path": True,
            "direct_kernel": DIRECT,
            "noise_variance": NOISE,
        }
        for degrees, allowed in ((0, False), (2, False), (2, None)):
            design = bench.client.design(
                case.kernel, pilots=300, phase_drift=allowed, **case.geometry, **fields
            )
            estimate = bench.client.estimate(
                design, radio(design, channels) * drift(degrees, 300) + noise
            )
            figures.append(nmse_db(estimate.channel[..., :-1], cascaded))
        bench.row(model, *figures, bench.at_most(figures[2] - figures[0], 1.5))


def sites(bench):
    title = (
        "A link on a 1-bit surface with the direct path, 32 pilots, frames 101 to 160: NMSE in dB"
    )
    columns = "Link", "LS", "OMP", "Beam power lost, dB", "Share of the surface's gain kept"
    bench.table(title, "Site", "Direct path, dB up", *columns)
    client, hardware = bench.client, {**Case().geometry, "phase_bits": 1, "direct_path": True}
    for name in ("a_area", "b_area", "a_walk", "b_walk"):
        cascaded, direct = site(name)
        channels, rng, level = (
            np.dstack([cascaded, direct]),
            bench.rng(),
            np.mean(np.abs(cascaded) ** 2),
        )

        def measure(design, chosen, rng=rng, level=level):
            clean = radio(design, chosen)
            return clean + (NOISE * level) ** 0.5 * normal(rng, *clean.shape)

        link, frames = (
            client.create_link("site", noise_variance=NOISE * level, **hardware),
            iter(channels),
        )
        updates = link.track(lambda design: measure(design, next(frames)), pilots=32, frames=160)  # noqa: B023
        estimates = {"link": np.array([update.channel for update in updates])[100:]}
        white = {
            "direct_kernel": np.mean(np.abs(direct) ** 2),
            "snr_db": 10,
            "pilots": 32,
            "phase_drift": False,
        }
        for estimator, method in (("ls", "dft"), ("omp", "random")):
            design = client.design(level * np.eye(256), method=method, **white, **hardware)
            estimates[estimator] = client.estimate(
                design, measure(design, channels[100:]), estimator=estimator
            ).channel
        powers = []
        for true, estimated in zip(channels[100:], estimates["link"], strict=True):
            best, found = (client.beamform(channel, link="site") for channel in (true, estimated))
            reached = abs(found.combiner.conj() @ true @ np.append(found.phase_shifts, 1)) ** 2
            powers.append((10 * np.log10(reached), best.gain_db, best.direct_gain_db))
        link.delete()
        reached, best, bare = np.mean(powers, axis=0)
        bench.row(
            name,
            f"{10 * np.log10(white['direct_kernel'] / level):.0f}",
            *(nmse_db(found[..., :-1], cascaded[100:]) for found in estimates.values()),
            f"{best - reached:.4f}",
            f"{(reached - bare) / (best - bare):.1%}",
        )


PARTS = few_bits, lossy_states, direct_path, phase_drift, sites
