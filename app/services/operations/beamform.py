"""Find a beam."""

from rispilot.app.schemas.replies import BeamReply
from rispilot.app.services.reading.beamform import BeamJob
from rispilot.app.services.stored.catalogue import Catalogue
from rispilot.core import designs


def beamform(job: BeamJob, _: Catalogue) -> BeamReply:
    """Return the beam with the most received power."""
    beam = designs.beamform(job.channels, job.hardware)
    return BeamReply(
        combiner=beam.pattern.combiners[0],
        phase_shifts=beam.pattern.phase_shifts[0],
        state_indices=job.hardware.state_indices(beam.pattern.phase_shifts[0]),
        gain_db=beam.gain_db,
        direct_gain_db=beam.direct_gain_db,
    )
