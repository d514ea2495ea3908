"""Pilot designs and beams."""

from rispilot.core.designs.beam import Beam, beam_cost, beamform
from rispilot.core.designs.methods import Design, Method, design, design_cost, fewest_pilots, score
from rispilot.core.designs.problem import Problem

__all__ = [
    "Beam",
    "Design",
    "Method",
    "Problem",
    "beam_cost",
    "beamform",
    "design",
    "design_cost",
    "fewest_pilots",
    "score",
]
