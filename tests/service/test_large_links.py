"""Links with too many entries for a matrix."""

import numpy as np
import pytest

from rispilot import Client, LimitError, Local
from tests.support.cases import nmse_db, normal, site_path
from tests.support.links import through_client

pytestmark = pytest.mark.filterwarnings("ignore::rispilot.RispilotWarning")

SHAPE = 26, 26
WALK = site_path("b", 30, 0.02 * np.arange(15), 2, SHAPE)


def delivered_db(beam, channel):
    shifts = np.append(beam.phase_shifts, [1] * (channel.shape[1] - len(beam.phase_shifts)))
    return 20 * np.log10(abs(beam.combiner.conj() @ channel @ shifts))


@pytest.mark.parametrize(
    "fields", [{}, {"phase_bits": 1, "direct_path": True}, {"rf_chains": 2, "noise_variance": None}]
)
def test_a_moving_user_is_followed_across_a_restart(fields, tmp_path, rng):
    direct = np.tile(100 * normal(rng, 2, int("direct_path" in fields)), (len(WALK), 1, 1))
    channels = np.dstack([WALK, direct])
    for frames in (slice(10), slice(10, 14)):
        with Local(tmp_path) as local:
            settings = {"noise_variance": 0.1} | fields
            link = local.create_link("large", antennas=2, elements=SHAPE, **settings)
            score = through_client(link, channels[frames], 40, 0.1, rng)
            beam, best = link.beamform(), local.beamform(channels[14], link=link)
    measured = nmse_db(score.estimates[..., :676], WALK[frames])
    assert measured < -12 and measured < score.updates[-1].predicted_nmse_db + 4
    assert delivered_db(beam, channels[14]) > best.gain_db - 0.5


def test_one_whole_channel_gives_a_beam_and_a_kernel():
    with Local() as local:
        link = local.create_link("large", antennas=2, elements=SHAPE)
        assert np.array_equal(link.update(channel=WALK[0]).channel, WALK[0])
        best = local.beamform(WALK[0], link=link).gain_db
        assert delivered_db(link.beamform(), WALK[0]) > best - 1
        flat, kernel = WALK[0].ravel(), link.kernel()
        assert (flat.conj() @ kernel @ flat).real > 10 * kernel.trace().real


def test_a_whole_channel_is_quoted_the_error_of_a_sweep(rng):
    channel = np.exp(2j * np.pi * rng.random((4, 1600)))
    with Local() as local:
        link = local.create_link("large", antennas=4, elements=(40, 40), noise_variance=0.1)
        quoted = link.update(channel=channel).predicted_nmse_db
    assert quoted == pytest.approx(-10 * np.log10(1600 / 0.1), abs=3)


def test_the_limit_on_entries(server, link_id):
    with Client(server.url) as client:
        client.create_link(link_id, antennas=16, elements=(32, 32)).delete()
        with pytest.raises(LimitError, match="LINK_ENTRIES"):
            client.create_link(link_id, antennas=17, elements=(32, 32))
        with pytest.raises(LimitError, match="cost comes from elements"):
            client.create_link(link_id, antennas=4, elements=(32, 32), frequencies=[0, 1e6])
