"""Pilot designs and beams."""

from core.designs.beam import Beam, beamform
from core.designs.methods import Design, Method, design, fewest_pilots, score
from core.designs.problem import Problem

__all__ = ["Beam", "Design", "Method", "Problem", "beamform", "design", "fewest_pilots", "score"]
