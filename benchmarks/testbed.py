"""A one-bit 16 x 16 tile on testbeds' radios, through HTTP, beside the usual correlator."""

import numpy as np

from tests.support.testbed import LOSSY, OPPOSITE, WIFI, Radio, best_gain_db, gain_db, run_link

CARRIER = Radio(carrier_deg=85)
CSI = Radio(2, WIFI, packets=True, dropped=0.05)
FINE, COARSE = Radio(step_db=0.25), Radio(step_db=1.0)
NAMES = {id(CARRIER): "carrier offset", id(CSI): "CSI", id(FINE): "power", id(COARSE): "1 dB steps"}
CLAIM = "Worst claim with no warning (1)"


def _run(bench, radio, direct_db, case, frames, packets, travel=0.0):
    """Cases go through both sites and both pairs of states. The seed picks their users."""
    rng, states = bench.rng(9, case), (OPPOSITE, LOSSY)[case // 2 % 2]
    distances = travel * np.arange(frames + 1) if travel else [0.0]
    channels = radio.channels("ab"[case % 2], rng.integers(160), direct_db, distances)
    channels = np.broadcast_to(channels, (frames + 1, *channels.shape[1:]))
    link = bench.client.create_link("bench", **radio.settings(states))
    trial = run_link(link, radio, channels, states, packets, rng)
    link.delete()
    peers = [
        gain_db(channels[-1], radio.correlator(channels[-1], states, 256, rng)) for _ in "abcd"
    ]
    return trial, best_gain_db(channels[-1], states) - np.mean(peers)


def _worst_claim(bench, trials):
    errors = [np.abs(each.overclaimed * ~each.warned).max() for each in trials]
    return bench.at_most(max(errors), 1)


def from_nothing(bench):
    title = "A new link with frames of 32 packets: dB lost to the best, as a mean of eight cases"
    columns = "Peer, 256 packets", "64 packets", "256 packets", "Worst case", CLAIM, "Frame, ms"
    bench.table(title, "Radio", "Direct path, dB", *columns)
    for radio, direct_db, target in (
        *((radio, level, 0.3) for radio in (CARRIER, CSI) for level in (30, 50)),
        *((FINE, level, 0.5) for level in (30, 45, 60)),
        *((COARSE, level, 0.5) for level in (30, 45, 60)),
        *((FINE, level, None) for level in (0, 10, 20)),
    ):
        trials, peers = zip(
            *(_run(bench, radio, direct_db, n, 8, 32) for n in range(8)), strict=True
        )
        early, late = np.array([each.lost[[1, -1]] for each in trials]).T
        peer, power = float(np.mean(peers)), radio.step_db and target
        bench.row(
            NAMES[id(radio)],
            direct_db,
            peer,
            bench.at_most(early.mean(), peer) if power else early.mean(),
            bench.at_most(late.mean(), target or peer),
            bench.at_most(late.max(), target or peers[late.argmax()]),
            _worst_claim(bench, trials),
            f"{1e3 * np.mean([each.seconds for each in trials]):.0f}",
        )


def people_moving(bench):
    title = "2,000 frames of 16 packets, 0.01 λ apart: dB lost to the best after the 16th"
    columns = "Peer", "Mean", "Worst (1)", "Frames over 1 dB", CLAIM, "Warned", "Frame, ms"
    bench.table(title, "Radio", "Direct path, dB", "Site", *columns)
    radios = (FINE, 10), (FINE, 30), (COARSE, 45), (CARRIER, 30), (CSI, 30)
    for case, (radio, direct_db) in enumerate(radios, bench.seed):
        trial, peer = _run(bench, radio, direct_db, case, 2000, 16, 0.01)
        lost = trial.lost[16:]
        bench.row(
            NAMES[id(radio)],
            direct_db,
            "ab"[case % 2],
            peer,
            lost.mean(),
            bench.at_most(lost.max(), 1),
            np.count_nonzero(lost > 1),
            _worst_claim(bench, [trial]),
            f"{100 * trial.warned[16:].mean():.1f}%",
            f"{1e3 * trial.seconds.mean():.0f}",
        )


PARTS = from_nothing, people_moving
