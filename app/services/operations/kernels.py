"""Hand out kernels, and channels drawn from the channel model."""

import numpy as np

from rispilot.app.schemas.kernels import ScenarioSpec
from rispilot.app.schemas.replies import ChannelsReply, KernelReply
from rispilot.app.services.reading.scenarios import DrawJob
from rispilot.app.services.stored.catalogue import Catalogue
from rispilot.core.channel import Scenario
from rispilot.core.designs import Problem
from rispilot.core.kernels import Form, Kernel


def scenario_kernel(scenario: Scenario | ScenarioSpec, _: Catalogue) -> KernelReply:
    """Return the model's kernel. Its hundreds of taps are best named by the scenario itself."""
    if isinstance(scenario, ScenarioSpec):
        return KernelReply(kernel={"scenario": scenario.model_dump(exclude_unset=True)})
    return KernelReply(kernel=_one_array(scenario.kernel))


def link_kernel(problem: Problem, _: Catalogue) -> KernelReply:
    """Return a link's kernel and noise."""
    band, hardware, noise = problem.kernel.band, problem.hardware, problem.noise_variance
    if band is None or hardware.frequencies is None:
        return KernelReply(kernel=_one_array(problem.kernel), noise_variance=noise)
    taps = [
        {"delay": delay, "kernel": each.dense()} for delay, each in band.taps(hardware.frequencies)
    ]
    direct = problem.direct if band.columns < hardware.columns else None
    return KernelReply(kernel={"taps": taps}, direct_kernel=direct, noise_variance=noise)


def scenario_channels(job: DrawJob, _: Catalogue) -> ChannelsReply:
    """Return channels drawn from the model."""
    rng = np.random.default_rng(job.seed)
    return ChannelsReply(channels=job.scenario.channels(job.frames, rng, job.travel))


def _one_array(kernel: Kernel) -> Form:
    form = kernel.form()
    return form if form.keys() <= {"dense", "factor"} and form else {"dense": kernel.dense()}
