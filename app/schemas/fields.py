"""Field types shared by requests and replies."""

from typing import Annotated, Any

import numpy as np
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    WithJsonSchema,
)

from rispilot.codec import DTYPES, LARGEST, decode_array

_LISTS = {"anyOf": [{"type": "number"}, {"type": "array", "items": {}, "minItems": 1}]}
ARRAY_SCHEMA: dict[str, Any] = {
    "title": "Array",
    "description": "Lists of numbers, `re` and `im` lists, or row-major little-endian base64.",
    "anyOf": [
        *_LISTS["anyOf"],
        {
            "type": "object",
            "properties": {"re": _LISTS, "im": _LISTS},
            "required": ["re"],
            "additionalProperties": False,
        },
        {
            "type": "object",
            "properties": {
                "dtype": {"enum": list(DTYPES)},
                "shape": {"type": "array", "items": {"type": "integer", "minimum": 1}},
                "base64": {"type": "string"},
            },
            "required": ["dtype", "shape", "base64"],
            "additionalProperties": False,
        },
    ],
}


def whole(value: object) -> object:
    """Accept 4.0 for 4, as MATLAB has no other kind of number."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


Array = Annotated[np.ndarray, PlainValidator(decode_array), WithJsonSchema(ARRAY_SCHEMA)]
Count = Annotated[int, Field(ge=1, le=10**12), BeforeValidator(whole)]
Seed = Annotated[int, Field(ge=0, le=2**63 - 1), BeforeValidator(whole)]
Bits = Annotated[int, Field(ge=1, le=8), BeforeValidator(whole)]
Variance = Annotated[float, Field(ge=1e-80, le=LARGEST)]
Seconds = Annotated[float, Field(ge=-1e19, le=1e19)]
Decibels = Annotated[float, Field(ge=-200, le=200)]

# Ids go into Redis keys, where braces would move a link to another Cluster slot.
LINK_PATTERN = r"^[A-Za-z0-9_][A-Za-z0-9_.:-]{0,127}$"
LinkId = Annotated[str, Field(pattern=LINK_PATTERN)]
DesignId = Annotated[str, Field(min_length=1, max_length=200)]


class Model(BaseModel):
    """No unknown fields, no coercion, and no NaN."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, frozen=True)
