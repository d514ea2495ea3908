"""Every choice that the `auto` learner's accuracy was tuned by. Only the ablation changes them."""

from dataclasses import dataclass

# The steps that the learner can do without.
RULES = "element gains", "gain refit", "change watch", "measured accuracy"


@dataclass(frozen=True)
class Tuning:
    """Evidence is counted in samples, likelihoods in nats, and memories in frames."""

    # The components and rules to do without, by name.
    without: frozenset[str] = frozenset()

    # Above so many entries a link is `large`. That is a matter of speed, and not of accuracy.
    dense_entries: int = 1280

    # The frames that are one Gaussian observation: at most so many, and about so many rows.
    block_frames: int = 32
    block_rows: int = 256
    # The rows that one step of a lasting fit visits.
    step_rows: int = 1600
    # How much of a sample the past must predict for frames to be estimated, or fitted, together.
    tracking_nats: float = 0.6
    fitting_nats: float = 3.0

    # The evidence for a cell of a spectrum to stay as it is, and what is left of one unseen.
    inertia: float = 0.3
    fade: float = 0.8
    # The share of a spectrum that is always flat.
    angle_floor: float = 1e-6
    doppler_floor: float = 1e-4
    # A lasting fit takes whole steps for so many frames, and then ever shorter ones.
    eager_frames: int = 16
    shortest_step: float = 0.4
    # A recent fit's memory, and the share of it that falls back to the lasting one in a frame.
    memory: float = 5.5
    relaxation: float = 0.1
    # The power that turns a spectrum into its hedge.
    flattening: float = 0.65
    # The longest step of the fixed hop, as a share of it.
    hop_step: float = 0.25

    # The forgetting factor of the evidence behind a weight, and the least and most of it.
    forgetting: float = 0.85
    least_evidence: float = 0.3
    most_evidence: float = 8.0
    # What every weight is lifted by in a second try, and what that try must gain.
    lift: float = 0.02
    lift_nats: float = 4.0
    # The weight that a fixed hop keeps while it fits, so that pilots go on resolving its doubts.
    hop_weight: float = 0.3
    # After so many frames, and so many lessons with no surprise, those may grow apart.
    settling_frames: int = 80
    quiet_lessons: int = 8
    longest_span: int = 24
    # They come in every frame while the recent fits have this much of the weight.
    restless_weight: float = 0.4
    # With this much, a filter steps between them too.
    filter_weight: float = 0.12
    # After its trial a dear fit steps once in a period, which is longer below a weight.
    trial_frames: int = 32
    period: int = 2
    idle_period: int = 8
    idle_weight: float = 0.05

    # The share of the gains' jitter that is taken to be left in a track.
    gain_doubt: float = 0.015
    # What a jump of the gain, or a fresh start, must gain to be believed.
    change_nats: float = 24.0
    # The pilots between two random ones.
    probe_pilots: int = 48

    # Over a band: the spectra that share out the delays, and the rows that their step visits.
    delay_spectra: int = 10
    delay_step_rows: int = 320
    # The rows of a frame's modes that are fitted jointly, and that the weights are tested on.
    joint_rows: int = 192
    tested_rows: int = 96
