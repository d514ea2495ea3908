"""One hop's rays, as TR 38.901 section 7.7.1 lays them out, in one polarisation."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rispilot.core.arrays import Real
from rispilot.core.channel.tables import RAY_DISTANCES, TABLES, ModelName

_OFFSETS = np.concatenate([RAY_DISTANCES, np.negative(RAY_DISTANCES)])


class Fan(NamedTuple):
    """A cluster's angles at one end, (rays,), in radians; any azimuth may pair with any zenith."""

    azimuths: Real
    zeniths: Real


class Cluster(NamedTuple):
    """Rays of equal strength that share `power`, and one `delay` in seconds."""

    power: float
    delay: float
    departure: Fan
    arrival: Fan


@dataclass(frozen=True)
class Hop:
    """A CDL model, its orientation, and a factor on every angle's distance from the mean.

    `delay_spread` is the root mean square spread of its delays, in seconds.
    """

    model: ModelName = "CDL-A"
    azimuth_deg: float = 0.0
    zenith_deg: float = 0.0
    angular_scale: float = 1.0
    delay_spread: float = 100e-9

    def clusters(self) -> list[Cluster]:
        """Return the clusters, whose powers sum to one; a line of sight is one ray.

        Each angle is mean + turn + angular_scale (wrap(centre - mean) + spread offset), where
        mean = arg(sum power exp(j centre)) over the clusters and turn is the hop's orientation.
        """
        table = TABLES[self.model]
        direct = [] if table.line_of_sight is None else [table.line_of_sight]
        paths = np.array([*direct, *table.clusters])
        powers, centres = 10 ** (paths[:, 0] / 10), np.radians(paths[:, 1:])
        mean = np.angle(powers @ np.exp(1j * centres))
        turn = np.radians([self.azimuth_deg] * 2 + [self.zenith_deg] * 2)
        centres = mean + turn + self.angular_scale * np.angle(np.exp(1j * (centres - mean)))
        spread = self.angular_scale * np.outer(np.radians(table.spreads), _OFFSETS)
        clusters = []
        for index, (share, centre) in enumerate(zip(powers / powers.sum(), centres, strict=True)):
            angles = centre[:, None] + (0 if index < len(direct) else spread)
            delay = self.delay_spread * table.delays[index]
            clusters.append(Cluster(float(share), delay, Fan(*angles[::2]), Fan(*angles[1::2])))
        return clusters
