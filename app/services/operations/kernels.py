"""Hand out kernels, and channels drawn from the channel model."""

import numpy as np

from rispilot.app.schemas.replies import ChannelsReply, KernelReply
from rispilot.app.services.reading.scenarios import DrawJob
from rispilot.app.services.stored.catalogue import Catalogue
from rispilot.core.channel import Scenario
from rispilot.core.designs import Problem
from rispilot.core.kernels import Form, Kernel


def scenario_kernel(scenario: Scenario, _: Catalogue) -> KernelReply:
    """Return the model's kernel."""
    return KernelReply(kernel=_one_array(scenario.kernel))


def link_kernel(problem: Problem, _: Catalogue) -> KernelReply:
    """Return a link's kernel and noise."""
    return KernelReply(kernel=_one_array(problem.kernel), noise_variance=problem.noise_variance)


def scenario_channels(job: DrawJob, _: Catalogue) -> ChannelsReply:
    """Return channels drawn from the model."""
    rng = np.random.default_rng(job.seed)
    return ChannelsReply(channels=job.scenario.channels(job.frames, rng, job.travel))


def _one_array(kernel: Kernel) -> Form:
    form = kernel.form()
    return form if form.keys() <= {"dense", "factor"} and form else {"dense": kernel.dense()}
