from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from rispilot import ConflictError, InputError, NotFoundError, RispilotWarning
from tests.support.cases import cdl_kernel, gaussian_channels, nmse_db, normal, radio
from tests.support.drills import SMALL, small_frame

GEOMETRY, KERNEL = {"antennas": 2, "elements": (5, 5)}, cdl_kernel(2, (5, 5))


def test_a_links_life(http, link_id):
    path, settings = (
        f"/links/{link_id}",
        {"antennas": 1, "elements": [1, 2], "phase_bits": 1, "kernel": [[2, 0], [0, 1]]},
    )
    alike = settings | {
        "window": 100,
        "kernel": {"dense": {"re": [[2, 0], [0, 1]], "im": [[0, 0], [0, 0]]}},
    }
    assert [http.put(path, json=body).status_code for body in (settings, alike)] == [201, 200]
    conflict = http.put(path, json=settings | {"kernel": [[3, 0], [0, 1]]})
    assert (conflict.status_code, conflict.json()["field"]) == (409, "kernel")
    shown = http.get(path).json()
    assert (
        shown.items()
        >= {
            "elements": [1, 2],
            "phase_bits": 1,
            "window": 100,
            "learner": "auto",
            "frames": 0,
        }.items()
    )
    assert "noise_variance" not in shown
    assert http.get(f"{path}/kernel").json()["kernel"]["dense"]["re"] == [[2, 0], [0, 1]]
    assert link_id in http.get("/links").json()["links"]
    assert [
        http.delete(path).status_code,
        http.delete(path).status_code,
        http.get(path).status_code,
    ] == [204, 404, 404]
    assert http.put("/links/a{b}", json=settings).status_code == 422


def test_a_link_learns_from_subcarriers_with_pilots_missing(client, link_id, rng):
    link = client.create_link(link_id, window=8, **GEOMETRY)
    with pytest.warns(RispilotWarning, match="identity kernel at 10 dB"):
        design = link.design(20)
    assert design.noise_variance == 0.1
    for channels in 1e-7 * gaussian_channels(rng, KERNEL, 2, 240).reshape(12, 20, 2, 25):
        kept, symbols = np.delete(np.arange(20), 16), np.exp(2j * np.pi * rng.random((20, 19)))
        received = radio(design, channels)[:, kept] * symbols + 1e-7 * 0.1**0.5 * normal(
            rng, 20, 19
        )
        update = link.update(
            design, received, pilot_indices=kept, pilot_symbols=symbols, next_pilots=20
        )
        design = update.next_design
    assert (update.frames, update.frames_in_window) == (12, 8)
    assert update.noise_variance == pytest.approx(1e-15, rel=0.5, abs=0)
    known = client.design(KERNEL, pilots=19, snr_db=10, **GEOMETRY)
    assert nmse_db(update.channel, channels) < known.predicted_nmse_db + 2.5
    assert np.linalg.norm(1e14 * link.kernel() - KERNEL) < 0.35 * np.linalg.norm(KERNEL)
    assert (
        nmse_db(client.estimate(design, radio(design, channels)).channel, channels)
        < known.predicted_nmse_db + 2
    )


def test_channels_made_elsewhere_teach_the_kernel_but_not_an_open_stream(client, link_id, rng):
    link = client.create_link(link_id, noise_variance=0.1, **GEOMETRY)
    design, channels = link.design(12, warn=False), gaussian_channels(rng, KERNEL, 2, 40)
    received = radio(design, channels)
    with client.stream(design) as stream:
        before = stream.send_frames(received)
        for part in np.split(channels, 4):
            assert np.array_equal(link.update(channel=part).channel, part)
        assert np.array_equal(stream.send_frames(received), before)
    assert (
        nmse_db(client.estimate(design, received).channel, channels) < nmse_db(before, channels) - 2
    )


def test_a_frame_id_counts_once(client, link_id):
    link = client.create_link(link_id, **SMALL)
    updates = [link.update(**small_frame(number), next_pilots=3) for number in (1, 2, 1)]
    assert [(update.frames, update.duplicate) for update in updates] == [
        (1, False),
        (2, False),
        (2, True),
    ]
    assert link.update(updates[-1].next_design, np.full(3, 1j)).frames == 3
    with pytest.raises(ConflictError, match="other data"):
        link.update(**small_frame(5) | {"frame": 1})
    with pytest.raises(InputError):
        link.update(**small_frame(6) | {"received": np.ones(4)})
    assert not link.update(**small_frame(6)).duplicate


@pytest.mark.filterwarnings("ignore:These patterns cannot tell noise")
def test_updates_wait_their_turn(client, link_id):
    link = client.create_link(link_id, window=4, **SMALL)
    with ThreadPoolExecutor(80) as pool:
        counts = pool.map(lambda number: link.update(**small_frame(number)).frames, range(80))
    assert sorted(counts) == list(range(1, 81))


def test_a_link_made_again_shares_nothing(client, link_id):
    link = client.create_link(link_id, **SMALL)
    first = link.update(**small_frame(1), next_pilots=3)
    link.delete()
    client.create_link(link_id, **SMALL)
    second = link.update(**small_frame(1), next_pilots=3)
    assert (second.frames, second.duplicate) == (1, False)
    with pytest.raises(NotFoundError):
        link.update(first.next_design, np.full(3, 1j))


def test_a_link_takes_any_design_of_its_geometry(client, link_id):
    link = client.create_link(link_id, **SMALL)
    fitting, other = (
        client.design(np.eye(12), antennas=2, elements=e, pilots=3, snr_db=0) for e in (6, (3, 2))
    )
    assert link.update(fitting, np.full(3, 1j)).frames == 1
    with pytest.raises(InputError, match="Design for the link"):
        link.update(other, np.full(3, 1j))


def test_the_paper_learner_says_why_it_will_not_improve(client, link_id):
    with pytest.warns(RispilotWarning, match="rank one"):
        link = client.create_link(link_id, learner="paper", **SMALL)
        updates = [link.update(**small_frame(number), next_pilots=2) for number in range(3)]
    assert "rank one" in updates[-1].warnings[0]
    assert np.linalg.matrix_rank(link.kernel(), 1e-9) == 1
