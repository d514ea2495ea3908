import pytest

# For a long test of the client, whose second run would only repeat the same numerics.
long_on_http = pytest.mark.parametrize(
    "client",
    ["http", pytest.param("local", marks=pytest.mark.sweep)],
    indirect=True,
    scope="session",
)
