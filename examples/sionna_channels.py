"""Estimate channels that Sionna drew, with a kernel learned from other draws.

After `pip install ".[sionna]"`, run `python examples/sionna_channels.py [URL]`.
"""

import sys

import numpy as np
from sionna.phy import config
from sionna.phy.channel.tr38901 import CDL, PanelArray

from rispilot import Client

CARRIER_HZ, FRAMES = 3.5e9, 600


def array(rows: int, cols: int) -> PanelArray:
    spacing = {"element_vertical_spacing": 0.25, "element_horizontal_spacing": 0.25}
    return PanelArray(rows, cols, "single", "V", "omni", CARRIER_HZ, **spacing)


def hop(sender: PanelArray) -> np.ndarray:
    """Return (frames, sender's antennas, 64): the narrowband channel to an 8 x 8 surface."""
    model = CDL(
        "C", 100e-9, CARRIER_HZ, ut_array=array(8, 8), bs_array=sender, direction="downlink"
    )
    paths, _ = model(batch_size=FRAMES, num_time_steps=1, sampling_frequency=1e6)
    channel = paths.sum(dim=-2).reshape(FRAMES, 8, 8, -1).cpu().numpy()
    # Sionna numbers a panel's elements by column, and rispilot by row.
    return channel.transpose(0, 3, 2, 1).reshape(FRAMES, -1, 64)


config.seed = 0
known, channels = np.split(hop(array(1, 4)) * hop(array(1, 1)), 2)
with Client(*sys.argv[1:2]) as client:
    design = client.design({"samples": known}, antennas=4, elements=(8, 8), pilots=60, snr_db=10)
    noise = np.random.default_rng(0).normal(
        0, (design.noise_variance / 2) ** 0.5, (len(channels), 60, 2)
    )
    clean = np.einsum("qm,fmn,qn->fq", design.combiners.conj(), channels, design.phase_shifts)
    estimates = client.estimate(design, clean + noise @ [1, 1j]).channel

measured = 10 * np.log10(np.sum(np.abs(estimates - channels) ** 2) / np.sum(np.abs(channels) ** 2))
print(f"predicted NMSE {design.predicted_nmse_db:.1f} dB")
print(f"measured NMSE {measured:.1f} dB")
