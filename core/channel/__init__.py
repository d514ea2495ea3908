"""The channel model: 3GPP CDL rays, element patterns and mutual coupling."""

from rispilot.core.channel.antennas import PlanarArray
from rispilot.core.channel.coupling import scattering_coupling
from rispilot.core.channel.rays import Hop
from rispilot.core.channel.scenario import Scenario
from rispilot.core.channel.tables import ModelName

__all__ = ["Hop", "ModelName", "PlanarArray", "Scenario", "scattering_coupling"]
