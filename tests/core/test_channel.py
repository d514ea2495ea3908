import numpy as np
import pytest
from scipy.integrate import dblquad

from rispilot.core.channel import Hop, PlanarArray, Scenario, scattering_coupling
from rispilot.core.channel.coupling import dipole_impedance, patch_overlap
from rispilot.core.channel.rays import Fan
from rispilot.core.designs import Problem, design, score
from rispilot.core.hardware import Hardware
from tests.support.cases import DATA, cdl_kernel, normal, plain_scenario


def distance(ours, theirs):
    return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)


# Entries 6, 20 and 59 of the first row, from an implementation that shares no code with ours.
RECORDED = {
    "A": [
        (-0.123584772 - 0.232682346j),
        (0.384500361 - 0.399434108j),
        (0.067998217 + 0.133290123j),
    ],
    "B": [(-0.131352066 - 0.008718477j), (0.175737956 - 0.324761768j), (0.00444381 - 0.004872674j)],
    "C": [(0.00118418 + 0.028857945j), (0.479963859 - 0.124545251j), (-0.002125523 - 0.00479236j)],
    "D": [
        (-0.82121576 + 0.257265761j),
        (0.444473026 - 0.857567283j),
        (-0.488084684 + 0.623590165j),
    ],
    "E": [
        (-0.748489532 + 0.171364547j),
        (0.424205655 - 0.857040119j),
        (-0.645431219 + 0.458252722j),
    ],
}


@pytest.mark.parametrize("model", "ABCDE")
def test_plain_elements_give_the_recorded_kernel(model):
    kernel = cdl_kernel(3, (4, 5), f"CDL-{model}", 0.4, 25.0)
    assert np.allclose(kernel[0, [6, 20, 59]], RECORDED[model], atol=1e-8, rtol=0)


@pytest.mark.parametrize("model", "ACD")
@pytest.mark.parametrize("end", ["arrival", "departure"])
@pytest.mark.parametrize(("name", "shape"), [("ula4", (1, 4)), ("upa8x8", (8, 8))])
def test_one_hop_agrees_with_sionna(model, end, name, shape):
    array = PlanarArray("patch", shape, patterned=False, coupling=False)
    ours = sum(c.power * array.covariance(getattr(c, end)) for c in Hop(f"CDL-{model}").clusters())
    with np.load(DATA / "sionna_cdl.npz") as data:
        assert distance(ours, data[f"{model}_{name}_{end}"]) < 0.03


def test_dipole_impedances_match_the_check_values():
    expected = [73.130 + 42.545j, 40.786 - 28.349j, -12.532 - 29.929j]
    assert np.allclose(dipole_impedance(np.array([0, 0.25, 0.5])), expected, atol=1e-3)


def test_patch_overlap_is_the_integral_of_the_pattern():
    def integrand(polar, around):
        return np.cos(polar) * np.sin(polar) * np.cos(np.pi / 2 * np.sin(polar) * np.cos(around))

    integral = dblquad(integrand, 0, 2 * np.pi, 0, np.pi / 2)[0] / np.pi
    assert (
        patch_overlap(np.array(0.25)) == pytest.approx(integral) == pytest.approx(0.7217, abs=1e-4)
    )


def test_s_parameters_couple_as_their_impedance_matrix_does(rng):
    impedance = 70 * np.eye(3) + 10 * normal(rng, 3, 3)
    loaded = np.linalg.inv(impedance + 50 * np.eye(3))
    assert np.allclose(scattering_coupling((impedance - 50 * np.eye(3)) @ loaded), 100 * loaded)


def test_elements_face_the_stated_way():
    fan = Fan(np.radians([180.0, 120.0, 0.0]), np.radians([90.0, 0.0]))
    patch, dipole = (
        np.abs(PlanarArray(kind, (1, 1), coupling=False).responses(fan)[..., 0]) ** 2
        for kind in ("patch", "dipole")
    )
    assert np.allclose(patch[:, 0], [1, 0.5, 1e-3])
    assert np.allclose(dipole, [1, 0])


@pytest.mark.parametrize("fixed_seed", [None, 3])
def test_draws_have_the_kernel_as_their_covariance(rng, fixed_seed):
    bs, ris = PlanarArray("dipole", (1, 2), 0.3), PlanarArray("patch", (2, 3))
    scenario = Scenario(bs, ris, Hop("CDL-C", 20, 5, 0.5), Hop("CDL-D", -10), fixed_seed)
    channels = scenario.channels(30_000, rng).reshape(-1, 12)
    assert scenario.kernel.dense().trace().real == pytest.approx(12)
    assert distance(channels.T @ channels.conj() / len(channels), scenario.kernel.dense()) < 0.03


def test_draws_are_products_and_so_not_gaussian(rng):
    powers = np.abs(plain_scenario(1, (1, 1)).channels(20_000, rng)) ** 2
    assert np.mean(powers**2) / np.mean(powers) ** 2 == pytest.approx(4, abs=0.5)


def test_no_angular_spread_leaves_one_plane_wave():
    arrays, hop = plain_scenario(2, (3, 3)), Hop("CDL-B", angular_scale=0)
    assert Scenario(arrays.bs, arrays.ris, hop, hop).kernel.eigenvalues(1)[0] == pytest.approx(18)


def test_a_ray_from_below_180_degrees_and_from_above_reaches_the_top_right_first():
    ris = PlanarArray("patch", (2, 2), 0.25, False, False)
    fan = Fan(np.radians([150.0]), np.radians([60.0]))
    assert np.angle(ris.responses(fan)).reshape(2, 2).argmax() == 1


@pytest.mark.parametrize("antennas", [1, 3, 12])
def test_a_kernel_in_single_precision_designs_as_the_whole_one(monkeypatch, antennas):
    def made():
        arrays = PlanarArray("dipole", (1, antennas)), PlanarArray("patch", (5, 6))
        return Scenario(*arrays, Hop("CDL-B"), Hop("CDL-C")).kernel

    whole, hardware = made(), Hardware(antennas, 30, (5, 6))
    monkeypatch.setattr("rispilot.core.kernels.base.SMALL_SIZE", 0)
    monkeypatch.setattr("rispilot.core.kernels.kronecker._WHOLE_SPECTRUM", 0)
    monkeypatch.setattr("rispilot.core.channel.scenario._DOUBLE_ENTRIES", 0)
    held = made()
    assert held.single and np.allclose(held.dense(), whole.dense(), atol=1e-5)
    problem, exact = (Problem(kernel, hardware, 0.1) for kernel in (held, whole))
    found = design(problem, 12)
    assert found.nmse_db == pytest.approx(score(exact, found.patterns).nmse_db, abs=1e-3)
    assert problem.bound_db(12) == pytest.approx(exact.bound_db(12), abs=0.03)
    assert found.nmse_db < exact.bound_db(12) + 0.5
