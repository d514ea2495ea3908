"""A link's history, its profile, and the overview of all."""

import csv
import io
import sqlite3
import subprocess
from contextlib import closing

import numpy as np
import pytest

from rispilot import Local, NotFoundError
from rispilot.core.angular import angular_grid
from rispilot.core.kernels import DenseKernel, WaveKernel
from tests.support.cases import normal
from tests.support.drills import SMALL, small_frame
from tests.support.links import through_client
from tests.support.servers import COMMAND, clean_environment

pytestmark = pytest.mark.filterwarnings("ignore::rispilot.RispilotWarning")
BAND = 1e6 * np.arange(-4, 4)


def wave(frames, shape=(4, 6), frequencies=None):
    """1/4 cycle an antenna, -1/8 a row, 1/3 a column and 0.1 a frame; 250 ns late."""
    frame, antenna, row, col = np.indices((frames, 2, *shape))
    channels = np.exp(2j * np.pi * (0.1 * frame + antenna / 4 - row / 8 + col / 3))
    channels = channels.reshape(frames, 2, -1)
    if frequencies is None:
        return channels
    return channels[:, None] * np.exp(-2j * np.pi * frequencies * 250e-9)[:, None, None]


def peak(spectrum):
    powers = np.array(spectrum["power_db"])
    places = np.unravel_index(powers.argmax(), powers.shape)
    return [axis[place] for axis, place in zip(spectrum["axes"], places, strict=True)]


def test_the_history_is_what_each_frame_was_told(client, link_id, rng):
    link = client.create_link(link_id, antennas=2, elements=(4, 6), noise_variance=0.1)
    assert link.history().frames.size == 0 and "surface" not in link.profile()
    channels = wave(14) * np.where(np.arange(14) < 10, 1, 0.1)[:, None, None]

    def dropping(number, received):
        return {"received": received * (np.arange(12) > 0 if number == 3 else 1)}

    updates = through_client(link, channels, 12, 0.1, rng, spoil=dropping).updates
    history = link.history()
    for name in ("frames", "predicted_nmse_db", "fit", "warnings"):
        assert list(getattr(history, name)) == [getattr(update, name) for update in updates]
    assert history.snr_db[6:10] == pytest.approx(10, abs=1) and history.snr_db[-1] < -5
    (standing,) = (each for each in client.overview() if each["link"] == link_id)
    assert standing["recent_nmse_db"] == pytest.approx(history.predicted_nmse_db, abs=0.01)
    last = max(number for number, each in enumerate(history.warnings) if each)
    assert (standing["warned_frame"], standing["warnings"]) == (last + 1, history.warnings[last])
    assert 0 <= standing["idle_seconds"] < 60 and standing["hardware"]["elements"] == [4, 6]
    link.delete()
    with pytest.raises(NotFoundError):
        link.history()


def test_a_retried_frame_has_one_entry_and_a_silent_one_the_least_snr(client, link_id):
    link = client.create_link(link_id, **SMALL)
    for frame in (small_frame(0), small_frame(0), small_frame(1) | {"received": np.zeros(5)}):
        link.update(**frame)
    assert link.history().frames.tolist() == [1, 2] and link.history().snr_db[1] == -200


@pytest.mark.parametrize("settings", [{}, {"frequencies": BAND}, {"rf_chains": 2}])
def test_the_profile_finds_a_plane_wave(client, link_id, rng, settings):
    link = client.create_link(link_id, antennas=2, elements=(4, 6), noise_variance=0.01, **settings)
    channels = wave(16, frequencies=settings.get("frequencies"))

    def timed(number, received):
        return {"received": received, "time": number / 500}

    last = through_client(link, channels, 10, 0.01, rng, spoil=timed).updates[-1]
    profile = link.profile()
    assert peak(profile["surface"]) == pytest.approx([-1 / 8, 1 / 3], abs=0.02)
    assert peak(profile["antennas"]) == pytest.approx([1 / 4], abs=0.02)
    assert (
        peak(profile["doppler"]) == pytest.approx([50], abs=4)
        and profile["doppler"]["unit"] == "Hz"
    )
    if "frequencies" in settings:
        assert peak(profile["delay"]) == pytest.approx([250e-9], abs=30e-9)
    shown = last.channel[profile["subcarrier"]] if "frequencies" in settings else last.channel
    assert np.array_equal(profile["channel"], shown)


@pytest.mark.parametrize(
    ("settings", "field"),
    [
        ({"learner": "paper"}, "received"),
        ({"direct_path": True, "groups": [0, 0, 1, 1, 2, 2]}, "received"),
        ({"packet_offsets": True, "rf_chains": 2, "frequencies": BAND}, "received"),
        ({"frequencies": BAND, "direct_path": True, "ris_states": [1, -0.8]}, "power_db"),
        ({"elements": 7, "antennas": 1}, "channel"),
        ({"elements": (26, 26)}, "received"),
    ],
)
def test_every_kind_of_link_can_be_watched(rng, settings, field):
    with Local() as local:
        link = local.create_link("a", **SMALL | settings)
        hardware = link.info()
        columns = np.prod(hardware.elements) + bool(hardware.direct_path)
        channel = normal(rng, *np.shape(settings.get("frequencies", 0)), hardware.antennas, columns)
        for _ in range(3):
            heard = (design := link.design(10)).observe(channel)
            sent = {"received": heard, "power_db": 20 * np.log10(abs(heard)), "channel": channel}
            link.update(None if field == "channel" else design, **{field: sent[field]})
        profile = link.profile()
        assert np.max(profile["surface"]["power_db"]) == 0 and profile["frames"] == 3
        assert profile["channel"].shape == channel.shape[-2:]
        assert np.isfinite(link.history().snr_db).all() and local.overview()[0]["frames"] == 3


def test_a_large_links_spectrum_is_that_of_its_matrix(rng):
    grid, shown = angular_grid((2, 3, 4), (3, 3, 3)), angular_grid((2, 3, 4), (4, 2, 5))
    kernel = WaveKernel.of(grid, rng.random(grid.points)).plus(normal(rng, 2, 24), 0.5)
    assert np.allclose(kernel.spectrum(shown), DenseKernel(kernel.dense(), 2).spectrum(shown))


def test_watching_changes_nothing():
    results = []
    for watched in (False, True):
        with Local() as local:
            link = local.create_link("a", **SMALL)
            for number in range(12):
                last = link.update(**small_frame(number), next_pilots=3)
                if watched:
                    link.profile(), link.history(), link.beamform(), link.kernel(), local.overview()
            results.append((last.channel, last.next_design.phase_shifts))
    np.testing.assert_equal(*results)


def test_history_and_the_latest_estimate_travel_in_a_backup(tmp_path, redis):
    def command(*words, **variables):
        environment = clean_environment(**variables)
        return subprocess.check_output([COMMAND, "links", *words], env=environment, text=True)

    with Local(tmp_path / "old") as local:
        link = local.create_link("a", **SMALL)
        last = [link.update(**small_frame(number)) for number in range(4)][-1]
        history = link.history()
    command("export", tmp_path / "one", RISPILOT_DATA_DIR=tmp_path / "old")
    command("import", tmp_path / "one", REDIS_URL=redis.url)
    rows = list(csv.DictReader(io.StringIO(command("history", "a", REDIS_URL=redis.url))))
    assert [float(row["fit"]) for row in rows] == history.fit.tolist()
    command("export", tmp_path / "two", REDIS_URL=redis.url)
    command("import", tmp_path / "two", RISPILOT_DATA_DIR=tmp_path / "new")
    with Local(tmp_path / "new") as local:
        assert np.array_equal(local.link("a").profile()["channel"], last.channel)
        local.link("a").update(**small_frame(9))
        assert local.link("a").history().snr_db[:4].tolist() == history.snr_db.tolist()
        assert len(local.overview()[0]["recent_nmse_db"]) == 5


def test_a_damaged_link_is_named_among_the_sound_ones(tmp_path):
    with Local(tmp_path) as local:
        for name in "ab":
            local.create_link(name, **SMALL).update(**small_frame(0))
    with closing(sqlite3.connect(tmp_path / "rispilot.sqlite3")) as store, store:
        store.execute("UPDATE settings SET record = x'00' WHERE link = 'a'")
        store.execute("UPDATE summaries SET record = x'00'")
    with Local(tmp_path) as local:
        local.link("b").update(**small_frame(1))
        damaged, sound = local.overview()
        assert "damaged" in damaged["warnings"][0] and len(sound["recent_nmse_db"]) == 1


def test_a_design_that_is_not_stored_takes_no_room(tmp_path):
    with Local(tmp_path) as local:
        fields = {"antennas": 2, "elements": 3, "pilots": 2, "snr_db": 0}
        unstored = local.design(np.eye(6), store=False, **fields)
        with closing(sqlite3.connect(tmp_path / "rispilot.sqlite3")) as store:
            assert store.execute("SELECT count(*) FROM designs").fetchone() == (0,)
        assert unstored.design_id is None
        assert unstored.predicted_nmse_db == local.design(np.eye(6), **fields).predicted_nmse_db
