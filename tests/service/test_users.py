"""One schedule for several users, through both transports."""

import numpy as np
import pytest

from rispilot import InputError
from tests.support.cases import cdl_kernel, gaussian_channels, nmse_db, radio, textbook_nmse_db
from tests.support.marks import long_on_http

GEOMETRY = {"antennas": 2, "elements": (4, 4)}
KERNELS = [
    cdl_kernel(2, (4, 4), model, 0.25, turn)
    for model, turn in (("CDL-D", -50), ("CDL-C", 0), ("CDL-E", 40))
]
pytestmark = pytest.mark.filterwarnings("ignore:Link .* has no kernel", "ignore:This link has no")


def mean_db(figures):
    return 10 * np.log10(np.mean(10 ** (np.array(figures) / 10)))


def test_a_schedule_serves_all_better_than_any_users_own(client, rng):
    noises = [0.1, 0.3, 0.03]
    shared = client.design(kernels=KERNELS, noise_variance=noises, pilots=8, **GEOMETRY)

    def each(design):
        return [
            textbook_nmse_db(kernel, design, noise)
            for kernel, noise in zip(KERNELS, noises, strict=True)
        ]

    assert [user.predicted_nmse_db for user in shared.users] == pytest.approx(each(shared))
    assert shared.predicted_nmse_db == pytest.approx(mean_db(each(shared)))
    assert shared.design_id is shared.noise_variance is None
    for kernel, noise, user in zip(KERNELS, noises, shared.users, strict=True):
        own = client.design(kernel, noise_variance=noise, pilots=8, **GEOMETRY)
        assert shared.predicted_nmse_db < mean_db(each(own))
        assert user.bound_nmse_db == pytest.approx(own.bound_nmse_db)
        channels = gaussian_channels(rng, kernel, 2, 4000)
        found = client.estimate(user, radio(user, channels, noise, rng)).channel
        assert nmse_db(found, channels) == pytest.approx(user.predicted_nmse_db, abs=0.3)


@pytest.mark.parametrize("method", ["armo-joint", "armo", "ice-filling"])
def test_a_users_power_does_not_matter(client, method):
    scaled = [kernel * scale for kernel, scale in zip(KERNELS, (2.0**-40, 1, 2.0**20), strict=True)]
    figures = (
        client.design(
            kernels=kernels, snr_db=10, pilots=8, method=method, **GEOMETRY
        ).predicted_nmse_db
        for kernels in (KERNELS, scaled)
    )
    assert next(figures) == pytest.approx(next(figures), abs=0.01)


def test_a_target_is_for_the_worst_user(client):
    fields = {"kernels": KERNELS, "snr_db": [10, 0, 10], **GEOMETRY}
    enough = client.design(target_nmse_db=-10, **fields)
    fewer = client.design(pilots=enough.pilots - 1, **fields)
    worst = [max(user.predicted_nmse_db for user in design.users) for design in (enough, fewer)]
    assert worst[0] <= -10 < worst[1]


@long_on_http
def test_links_on_one_schedule_get_their_probes_and_learn(client, link_id, rng):
    links = [client.create_link(f"{link_id}.{user}", **GEOMETRY) for user in range(3)]
    channels = np.stack([gaussian_channels(rng, kernel, 2, 50) for kernel in KERNELS], axis=1)
    found, repeats = [], []
    for frame in channels:
        shared = client.design(links=links, pilots=16)
        repeats.append(len(np.unique(shared.phase_shifts, axis=0)) < 16)
        pairs = zip(links, frame, strict=True)
        found.append(
            [link.update(shared, radio(shared, own, 0.1, rng)).channel for link, own in pairs]
        )
    assert np.flatnonzero(repeats).tolist() == [1, 2, 3, 4, 9, 17, 25, 33, 41, 49]
    known = client.design(kernels=KERNELS, noise_variance=0.1, pilots=16, **GEOMETRY)
    for user, ideal in enumerate(known.users):
        assert (
            nmse_db(np.array(found)[25:, user], channels[25:, user]) < ideal.predicted_nmse_db + 3
        )


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"snr_db": [1, 2]}, "2 values for 3 kernels"),
        ({"kernel": KERNELS[0]}, "Drop kernel"),
        ({"kernels": [KERNELS[0], -KERNELS[1]]}, "user 1.*indefinite"),
        ({"kernels": []}, "at least 1"),
        ({"method": "armo-paper"}, "one user"),
    ],
)
def test_mistakes_name_their_cause(client, fields, message):
    with pytest.raises(InputError, match=message):
        client.design(**{"kernels": KERNELS, "snr_db": 0, "pilots": 4, **GEOMETRY} | fields)


def test_links_must_be_alike_and_a_schedule_is_nobodys_design(client, link_id):
    first = client.create_link(link_id, **GEOMETRY)
    other = client.create_link(f"{link_id}.1", phase_bits=1, **GEOMETRY)
    for links, message in (([first, other], "differ in ris_states"), ([first, first], "twice")):
        with pytest.raises(InputError, match=message):
            client.design(links=links, pilots=4)
    with pytest.raises(InputError, match="one of its users"):
        client.estimate(client.design(links=[first], pilots=4), np.ones(4))
