import base64
import json
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from rispilot.codec import DTYPES, CodecError, decode_array, dumps, encode_array
from tests.support.fuzz import ANY_ARRAY, ANY_JSON


@given(
    arrays.arrays(
        complex, arrays.array_shapes(min_dims=0), elements=st.complex_numbers(max_magnitude=1e50)
    ),
    st.sampled_from(["lists", "base64"]),
)
def test_arrays_round_trip_exactly(array, encoding):
    decoded = decode_array(json.loads(dumps(encode_array(array.T, encoding))))
    assert decoded.shape == array.T.shape
    assert np.array_equal(decoded, array.T)


@settings(max_examples=400)
@given(ANY_JSON | ANY_ARRAY)
def test_any_value_is_a_finite_array_or_a_codec_error(value):
    with suppress(CodecError):
        assert np.isfinite(decode_array(value)).all()


@pytest.mark.parametrize("dtype", DTYPES)
def test_binary_is_row_major_and_little_endian(dtype):
    text = base64.b64encode(np.arange(6).astype(DTYPES[dtype])).decode()
    assert decode_array({"dtype": dtype, "shape": [2, 3], "base64": text}).tolist() == [
        [0, 1, 2],
        [3, 4, 5],
    ]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([[1, 2], [3, None]], r"null at \[1, 1\]"),
        ({"re": [1, 2], "im": [0, float("inf")]}, r"infinity at \[1\]"),
        ([[1, 2], [3]], r"ragged at \[1\]"),
        ([1, "2"], r"str at \[1\]"),
        ([1.0, True], r"bool at \[1\]"),
        ([10**400], "above"),
        ([[]], "empty"),
        ({"re": [1, 2], "im": [1]}, "shape"),
        ({"dtype": "float64", "shape": [2**30, 2**30], "base64": "AAAA"}, "3 bytes"),
        ({"dtype": "float64", "shape": [1], "base64": "é"}, "base64"),
        ({"dtype": "object", "shape": [1], "base64": ""}, "dtype"),
    ],
)
def test_a_fault_is_named_with_its_position(value, message):
    with pytest.raises(CodecError, match=message):
        decode_array(value)
