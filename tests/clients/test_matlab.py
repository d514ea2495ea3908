import subprocess

import numpy as np
import pytest
from scipy.io import loadmat, savemat

from rispilot import Client
from tests.support.cases import (
    ROOT,
    band,
    cdl_kernel,
    gaussian_channels,
    normal,
    radio,
    random_taps,
)
from tests.support.servers import Server

KERNEL, GEOMETRY = 1e-17 * cdl_kernel(2, (2, 3)), {"antennas": 2, "elements": (2, 3)}
KEY = "a \"key\" with $(touch x) 'and' \\"

SCRIPT = """
load given.mat
c = rispilot.Client(url, 'kernel_order', kernel_order, 'element_order', element_order, ...
                    'api_key', key);
geometry = {'antennas', 2, 'elements', [2 3]};
d = c.design(K, geometry{:}, 'pilots', 5, 'noise_variance', 1e-18, 'phase_bits', 2);
observe = @(H) sum((conj(d.combiners) * H) .* d.phase_shifts, 2);
y = [observe(H(:, :, 1)), observe(H(:, :, 2)), observe(H(:, :, 3))];
estimate = c.estimate(d, y).channel;
partial = c.estimate([], y([1 3], 1), 'pilot_indices', [1 3], geometry{:}, ...
                     'kernel', struct('factor', A), 'noise_variance', 1e-18, ...
                     'combiners', d.combiners, 'phase_shifts', d.phase_shifts).channel;
beam = c.beamform(H(:, :, 1), d);
beam_db = 20 * log10(abs(beam.combiner' * H(:, :, 1) * beam.phase_shifts)) - beam.gain_db;
link = c.create_link('m.1', geometry{:}, 'kernel', K, 'groups', groups);
start = c.link_kernel(link);
first = c.design(link, 'pilots', 5);
u = c.update(link, first, y(:, 1), 'next_pilots', 4);
u = c.update(link, u.next_design, y(1:4, 2));
u = c.update(link, [], [], 'channel', H, 'time', 1.8e9 + 1e-3);
ahead = c.beamform([], link, 'time', 1.8e9 + 2e-3).gain_db;
walk = c.scenario_channels(geometry{:}, 'frames', 3, 'travel', 0.1);
[echoed, frames, grouped] = deal(u.channel, c.link('m.1').frames, first.phase_shifts);
history = c.history(link);
past = [history.frames(:).', numel(history.snr_db), iscell(history.warnings{1})];
c.delete_link(link);
direct = c.design(struct('scenario', struct('coupling', false)), geometry{:}, ...
                  'pilots', 8, 'snr_db', 0, 'direct_path', true, 'direct_kernel', 100);
direct_size = size(c.estimate(direct, 1i * ones(1, 8)).channel);
try, c.estimate(d, ones(4, 1)); catch e, refusal = [e.identifier ' ' e.message]; end
try, rispilot.Client(url); catch e, unnamed = e.message; end
[shifts, states] = deal(d.phase_shifts, d.state_indices);
clear c observe e
save -v7 found.mat
"""


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    with Server(
        tmp_path_factory.mktemp("keyed"), RISPILOT_API_KEY=KEY, RISPILOT_POOL_SIZE=1
    ) as running:
        yield running


@pytest.mark.filterwarnings("ignore:fit is")
@pytest.mark.parametrize("kernel_order", ["row", "column"])
@pytest.mark.parametrize("element_order", ["row", "column"])
def test_octave_agrees_with_python_in_every_order(
    keyed, program, tmp_path, rng, kernel_order, element_order
):
    elements = np.arange(6).reshape(2, 3).ravel("F" if element_order == "column" else "C")
    entries = (
        np.arange(12).reshape(2, 6)[:, elements].ravel("F" if kernel_order == "column" else "C")
    )
    channels, factor, groups = (
        gaussian_channels(rng, KERNEL, 2, 3),
        3e-9 * normal(rng, 12, 2),
        np.array([0, 0, 0, 1, 2, 3]),
    )
    theirs = {
        "K": KERNEL[np.ix_(entries, entries)],
        "H": channels[:, :, elements].transpose(1, 2, 0),
        "A": factor[entries],
        "groups": groups[elements],
    }
    savemat(
        tmp_path / "given.mat",
        theirs
        | {
            "url": keyed.url,
            "key": KEY,
            "kernel_order": kernel_order,
            "element_order": element_order,
        },
    )
    command = [
        program("octave-cli"),
        "--no-init-file",
        "--path",
        ROOT / "clients/matlab",
        "--eval",
        SCRIPT,
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (tmp_path / "found.mat").exists(), done.stderr
    found = loadmat(tmp_path / "found.mat", squeeze_me=True)
    assert found["past"].tolist() == [1, 2, 3, 3, 1]

    with Client(keyed.url, api_key=KEY) as client:
        design = client.design(KERNEL, pilots=5, noise_variance=1e-18, phase_bits=2, **GEOMETRY)
        received = radio(design, channels)
        estimate = client.estimate(design, received).channel
        patterns = {
            "combiners": design.combiners,
            "phase_shifts": design.phase_shifts,
            "noise_variance": 1e-18,
        }
        partial = client.estimate(
            None,
            received[0, [0, 2]],
            pilot_indices=[0, 2],
            kernel={"factor": factor},
            **patterns,
            **GEOMETRY,
        )
        walk = client.scenario_channels(frames=3, travel=0.1, **GEOMETRY)
    expected = {
        "walk": walk[:, :, elements].transpose(1, 2, 0),
        "shifts": design.phase_shifts[:, elements],
        "states": design.state_indices[:, elements],
        "estimate": estimate[:, :, elements].transpose(1, 2, 0),
        "partial": partial.channel[:, elements],
        "start": theirs["K"],
        "echoed": theirs["H"],
        "frames": 3,
        "direct_size": [2, 7],
    }
    for name, value in expected.items():
        np.testing.assert_allclose(found[name], value, rtol=1e-8, err_msg=name)
    shared = found["grouped"][:, groups[elements] == 0]
    assert (shared == shared[:, :1]).all()
    assert abs(found["beam_db"]) < 1e-9 and -190 < found["ahead"] < -130
    assert found["refusal"].startswith("rispilot:http422 received has shape")
    assert "kernel_order" in found["unnamed"]
    assert not (tmp_path / "x").exists()


SHARED_SCHEDULE = """
c = rispilot.Client(url, 'kernel_order', 'column', 'element_order', 'column', 'api_key', key);
hardware = {'antennas', 3, 'elements', [2 3], 'rf_chains', R};
A = randn(18, 2) + 1i * randn(18, 2);
d = c.design({eye(18), struct('factor', A)}, hardware{:}, 'pilots', 4, 'snr_db', [0 90]);
H = reshape(A, 3, 6, 2);
y = zeros(4, R, 2);
for f = 1:2, for q = 1:4
  W = eye(3);
  if R < 3, W = squeeze(d.combiners(q, :, :)); end
  y(q, :, f) = conj(W) * H(:, :, f) * d.phase_shifts(q, :).';
end, end
assert(c.estimate(d.users(2), y).channel, H, 1e-4);
assert(c.estimate(d.users(2), y(:, :, 2)).channel, H(:, :, 2), 1e-4);
beam = c.beamform(H, d.users(1));
assert(abs(beam.combiner(:, 2)' * H(:, :, 2) * beam.phase_shifts), ...
       norm(H(:, :, 2) * beam.phase_shifts), 1e-9);
links = {c.create_link(sprintf('a%d', R), hardware{:}), ...
         c.create_link(sprintf('b%d', R), hardware{:})};
shared = c.design(links, 'pilots', 4);
u = c.update(links{2}, shared, y(:, :, 1), 'next_pilots', 4);
disp(c.update(links{2}, u.next_design, y).frames)
"""


@pytest.mark.parametrize("chains", [2, 3])
def test_octave_shares_a_schedule_among_users_with_several_chains(keyed, program, tmp_path, chains):
    savemat(tmp_path / "given.mat", {"url": keyed.url, "key": KEY, "R": float(chains)})
    code = f"addpath {ROOT / 'clients' / 'matlab'}; load given.mat; {SHARED_SCHEDULE}"
    command = [program("octave-cli"), "--no-init-file", "--eval", code]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.split() == ["2"], done.stderr


BAND_SCRIPT = """
load given.mat
c = rispilot.Client(url, 'kernel_order', 'column', 'element_order', 'row', 'api_key', key);
hardware = {'antennas', 2, 'elements', [2 3], 'frequencies', f, 'rf_chains', chains};
taps = struct('delay', {0, 2e-7}, 'kernel', {K(:, :, 1), K(:, :, 2)});
d = c.design(struct('taps', taps), hardware{:}, 'pilots', 4, 'noise_variance', 0.1);
[estimate, muted] = deal(c.estimate(d, y).channel, c.estimate(d, y, 'pilot_symbols', x).channel);
H = c.scenario_channels(hardware{:}, 'frames', 2);
gain_db = c.beamform(H(:, :, :, 1), d).gain_db;
link = c.create_link('band', hardware{:}, 'noise_variance', 0.1);
echoed = c.update(link, [], [], 'channel', H(:, :, :, 2)).channel;
again = c.design(c.link_kernel(c.link('band')), hardware{:}, 'pilots', 2, 'snr_db', 0).pilots;
c.delete_link(link);
clear c
save -v7 found.mat
"""


@pytest.mark.filterwarnings("ignore:fit is")
@pytest.mark.parametrize("chains", [1, 2])
def test_octave_agrees_with_python_over_a_band(keyed, program, tmp_path, rng, chains):
    hardware = GEOMETRY | {"frequencies": band(5, 5e6), "rf_chains": chains}
    taps, entries = random_taps(rng, 12, [0, 2e-7]), np.arange(12).reshape(2, 6).ravel("F")
    received, symbols = normal(rng, 3, 5, 4, chains), 1.0 * (rng.random((5, 4)) < 0.7)
    received = received[..., 0] if chains == 1 else received
    given = {
        "K": np.stack([tap["kernel"][np.ix_(entries, entries)] for tap in taps], axis=-1),
        "y": np.moveaxis(received, [0, 1], [-1, -2]),
        "x": symbols.T,
        "f": hardware["frequencies"],
    }
    savemat(tmp_path / "given.mat", given | {"url": keyed.url, "key": KEY, "chains": float(chains)})
    script = f"addpath('{ROOT}/clients/matlab');{BAND_SCRIPT}"
    subprocess.run([program("octave-cli"), "--eval", script], cwd=tmp_path, check=True)
    found = loadmat(tmp_path / "found.mat")
    with Client(keyed.url, api_key=KEY) as client:
        design = client.design({"taps": taps}, pilots=4, noise_variance=0.1, **hardware)
        channels = client.scenario_channels(frames=2, **hardware)
        ours = {
            "estimate": client.estimate(design, received).channel,
            "muted": client.estimate(design, received, pilot_symbols=symbols).channel,
            "H": channels,
        }
        gain_db = client.beamform(channels[0], design=design).gain_db
    for name, value in ours.items():
        assert np.allclose(found[name], value.transpose(2, 3, 1, 0), atol=1e-4)
    assert np.allclose(found["echoed"], channels[1].transpose(1, 2, 0))
    assert (found["gain_db"].item(), found["again"].item()) == pytest.approx((gain_db, 2))
