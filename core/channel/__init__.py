"""The channel model: 3GPP CDL rays, element patterns and mutual coupling."""

from core.channel.antennas import PlanarArray
from core.channel.coupling import scattering_coupling
from core.channel.rays import Hop
from core.channel.scenario import Scenario
from core.channel.tables import ModelName

__all__ = ["Hop", "ModelName", "PlanarArray", "Scenario", "scattering_coupling"]
