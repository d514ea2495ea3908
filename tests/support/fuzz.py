"""Strategies for what a careless program might send."""

import base64
import json

import numpy as np
from hypothesis import strategies as st

from rispilot.codec import DTYPES
from rispilot.core.hardware import Hardware, uniform_states

NUMBER = st.floats() | st.integers(-3, 9) | st.sampled_from([1e-300, 1e59, 1e-59, 0.0, 10**30])
ANY_JSON = st.recursive(
    st.none() | st.booleans() | NUMBER | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["re", "im", "x"]), inner)
    ),
    max_leaves=8,
)
_LISTS = st.lists(NUMBER, max_size=5)
ANY_ARRAY = (
    _LISTS
    | st.fixed_dictionaries({"re": _LISTS, "im": _LISTS})
    | st.fixed_dictionaries(
        {
            "dtype": st.sampled_from(list(DTYPES)),
            "shape": st.lists(st.integers(0, 2), max_size=2) | ANY_JSON,
            "base64": st.binary(min_size=16, max_size=16).map(
                lambda raw: base64.b64encode(raw).decode()
            ),
        }
    )
)


LOSSY = np.array([0.6, 0.5 * np.exp(2j), 0.1j])


@st.composite
def hardware_of_any_kind(draw):
    elements = draw(st.integers(1, 6))
    labels = st.lists(st.integers(-1, 2), min_size=elements, max_size=elements).map(np.array)
    antennas = draw(st.integers(1, 3))
    chains = draw(st.integers(1, antennas))
    return Hardware(
        antennas,
        elements,
        ris_states=draw(st.sampled_from([None, uniform_states(1), uniform_states(3), LOSSY])),
        combiner_states=None
        if chains == antennas > 1
        else draw(st.sampled_from([None, uniform_states(1), uniform_states(2)])),
        rf_chains=chains,
        groups=draw(st.none() | labels),
        direct_path=draw(st.booleans()),
        phase_drift=draw(st.booleans()),
    )


def assert_finite_json(text):
    """Parse a reply, which may hold no NaN, infinity or null."""

    def walk(value):
        assert value is not None
        for item in (
            value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        ):
            walk(item)

    walk(document := json.loads(text, parse_constant=lambda _: None))
    return document
