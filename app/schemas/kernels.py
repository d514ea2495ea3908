"""The ways to state a kernel."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from rispilot.app.schemas.fields import Array, Model, Seed
from rispilot.core.channel import ModelName

Spacing = Annotated[float, Field(ge=0.01, le=100, description="In wavelengths.")]
DelaySpread = Annotated[float, Field(ge=0, le=1e9)]
Degrees = Annotated[float, Field(ge=-360, le=360)]


class OneOf(Model):
    """An object that holds exactly one of its fields."""

    @model_validator(mode="after")
    def _exactly_one(self) -> Self:
        if sum(value is not None for value in vars(self).values()) != 1:
            raise ValueError(f"needs exactly one of {', '.join(type(self).model_fields)}")
        return self


class HopSpec(Model):
    """One hop's rays."""

    model: ModelName | None = Field(default=None, description="The scenario's, if absent.")
    azimuth_deg: Degrees = Field(default=0.0, description="Added to every azimuth.")
    zenith_deg: Degrees = Field(default=0.0, description="Added to every zenith.")
    angular_scale: float = Field(
        default=1.0, ge=0, le=10, description="Scales angles about their mean."
    )
    delay_spread: DelaySpread | None = Field(default=None, description="The scenario's, if absent.")


class RisBsHopSpec(HopSpec):
    """The RIS-BS hop, which at a real site does not change."""

    fixed: bool = Field(default=False, description="Draw it once, instead of anew for each frame.")
    seed: Seed = Field(default=0, description="Picks that draw.")


class CouplingSpec(OneOf):
    """One array's own coupling."""

    matrix: Array | None = Field(default=None, description="C: a covariance R becomes C R C^H.")
    s_parameters: Array | None = None


class Couplings(Model):
    """The coupling of each array: its own, or whether to use the closed form."""

    bs: bool | CouplingSpec = True
    ris: bool | CouplingSpec = True


class ScenarioSpec(Model):
    """The built-in channel model."""

    model: ModelName = "CDL-A"
    spacing: Spacing = 0.25
    bs_spacing: Spacing | None = None
    ris_spacing: Spacing | None = None
    element_patterns: bool = True
    coupling: bool | Couplings = True
    delay_spread: DelaySpread | None = Field(
        default=None, description="Of each hop, in seconds, with `frequencies`; 100e-9 by default."
    )
    user_ris: HopSpec = HopSpec()
    ris_bs: RisBsHopSpec = RisBsHopSpec()


class KroneckerSpec(Model):
    """bs (x) ris."""

    bs: Array
    ris: Array


class HopsSpec(Model):
    """For channel[m, n] = H[m, n] g[n], the covariances of flattened H and of g."""

    ris_bs: Array
    user_ris: Array


class PlainKernelSpec(OneOf):
    """E[h h^H] for the channel flattened by rows. A bare array means `dense`."""

    dense: Array | None = None
    factor: Array | None = None
    kronecker: KroneckerSpec | None = None
    hops: HopsSpec | None = None
    samples: Array | None = None
    scenario: ScenarioSpec | None = None

    @property
    def form(self) -> str:
        """The name of the field that is set."""
        return next(name for name, value in vars(self).items() if value is not None)


def _bare_as_dense(value: object) -> object:
    named = isinstance(value, dict) and not value.keys() & {"re", "im", "base64", "dtype"}
    return value if named or isinstance(value, PlainKernelSpec) else {"dense": value}


class TapSpec(Model):
    """One of a channel's independent taps. Subcarrier f sees it times exp(-2 pi j f delay)."""

    delay: float = Field(ge=-1e9, le=1e9, description="In seconds.")
    kernel: Annotated[
        PlainKernelSpec,
        BeforeValidator(_bare_as_dense, json_schema_input_type=PlainKernelSpec | Array),
    ]


class KernelSpec(PlainKernelSpec):
    """E[h h^H] for the channel flattened by rows, or `taps`. A bare array means `dense`."""

    taps: Annotated[list[TapSpec], Field(min_length=1, max_length=1024)] | None = None


Kernel = Annotated[
    KernelSpec, BeforeValidator(_bare_as_dense, json_schema_input_type=KernelSpec | Array)
]
