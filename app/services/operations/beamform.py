"""Find a beam."""

from rispilot.app.schemas.replies import BeamReply
from rispilot.app.services.operations import advice
from rispilot.app.services.reading.beamform import BeamJob
from rispilot.app.services.stored.catalogue import Catalogue
from rispilot.core import designs


def beamform(job: BeamJob, _: Catalogue) -> BeamReply:
    """Return the beam with the most received power."""
    beam = designs.beamform(job.channels, job.hardware)
    combiners = beam.combiners[: job.subcarriers]
    return BeamReply(
        combiner=combiners[0] if len(combiners) == 1 else combiners,
        phase_shifts=beam.phase_shifts,
        state_indices=job.hardware.state_indices(beam.phase_shifts),
        gain_db=beam.gain_db,
        direct_gain_db=beam.direct_gain_db,
        warnings=[] if job.vouched(beam) else [advice.UNSURE_BEAM],
    )
