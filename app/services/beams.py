"""Answer a beamforming request."""

from app.schemas.replies import BeamReply
from app.schemas.requests import BeamRequest
from app.services import budget
from app.services.hardware import HARDWARE_FIELDS, build_hardware, describe_hardware
from app.services.pilots import read_channels, state_indices
from app.services.references import References
from app.services.shapes import refuse_beside
from core import designs
from core.hardware import Hardware


def beamform(request: BeamRequest, stored: References) -> BeamReply:
    """Return the beam with the most received power."""
    hardware = _hardware(request, stored)
    channels = read_channels(request.channel, hardware, stored.limits)
    budget.beam(hardware, len(channels)).require(stored.limits, "channel")
    beam = designs.beamform(channels, hardware)
    indices = state_indices(beam.pattern, hardware)
    return BeamReply(
        combiner=beam.pattern.combiners[0],
        phase_shifts=beam.pattern.phase_shifts[0],
        state_indices=None if indices is None else indices[0],
        gain_db=beam.gain_db,
        direct_gain_db=beam.direct_gain_db,
    )


def _hardware(request: BeamRequest, stored: References) -> Hardware:
    if request.link is not None:
        refuse_beside(request, HARDWARE_FIELDS, "the link supplies it")
        return stored.links.current(request.link).model.hardware
    if request.design_id is not None:
        refuse_beside(request, HARDWARE_FIELDS, "the design supplies it")
        return stored.design(request.design_id)[1]
    return build_hardware(describe_hardware(request, stored.limits))
