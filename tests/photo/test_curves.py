import numpy as np
import pytest
from scipy import ndimage, special
from skimage.measure import find_contours
from support.photos import blob

from lesionlab.curves import fourier
from lesionlab.curves.alignment import align, mean_shape
from lesionlab.curves.contour import signed_area, trace
from lesionlab.curves.descriptors import SIZES, describe
from lesionlab.curves.differences import border_differences, border_profiles
from lesionlab.curves.offsets import respace
from lesionlab.curves.shape_space import find_clusters, principal_modes

TURN = np.exp(2j * np.pi * np.arange(4000) / 4000)


def unit(points):
    return fourier.normalise(fourier.fit(points))[0]


def ellipse(long, short):
    return long * TURN.real + 1j * short * TURN.imag


@pytest.mark.parametrize("seed", range(30))
def test_tracing_gives_the_vertices_of_marching_squares(seed):
    pieces, _ = ndimage.label(np.random.default_rng(seed).random((9, 12)) < 0.2 + seed / 50, np.ones((3, 3)))
    mask = ndimage.binary_fill_holes(pieces == np.bincount(pieces[pieces > 0]).argmax())
    (theirs,) = find_contours(np.pad(mask, 1), 0.5, fully_connected="high")
    theirs = theirs[:-1] @ [1j, 1] - (1 + 1j)
    ours = trace(mask).points
    assert np.array_equal(np.sort(ours), np.sort(theirs))
    assert signed_area(ours) == pytest.approx(abs(signed_area(theirs)))


def test_coefficients_are_those_of_points_spaced_by_arc_length():
    points = 3 + 2j + blob(1)[np.sort(np.random.default_rng(0).choice(720, 90, replace=False))]
    spectrum = np.fft.fft(respace(points, 2**16), norm="forward")
    np.testing.assert_allclose(fourier.fit(points), spectrum[np.arange(-50, 51)], atol=1e-8)


def test_the_real_basis_is_orthonormal_sines_and_cosines():
    shape = unit(blob(2))
    t, points = np.arange(256) / 256, fourier.evaluate(shape)
    weights = dict(zip(fourier.real_names(50), fourier.to_real(shape), strict=True))
    assert weights["x_sin3"] == pytest.approx(np.mean(points.real * 2**0.5 * np.sin(6 * np.pi * t)))
    assert weights["y_cos2"] == pytest.approx(np.mean(points.imag * 2**0.5 * np.cos(4 * np.pi * t)))
    assert np.linalg.norm(list(weights.values())) == pytest.approx(1)
    np.testing.assert_allclose(fourier.from_real(fourier.to_real(shape)), shape, atol=1e-15)


def test_a_circle_is_its_centre_and_one_harmonic():
    expected = np.zeros(101, complex)
    expected[50:52] = 5 - 3j, 7
    np.testing.assert_allclose(fourier.fit(5 - 3j + 7 * TURN), expected, atol=1e-5)


@pytest.mark.parametrize(("long", "short"), [(4, 4), (5, 3)])
def test_ellipses_match_closed_forms(long, short):
    found = describe(fourier.fit(ellipse(long, short) * np.exp(0.4j)))
    area, length = np.pi * long * short, 4 * long * special.ellipe(1 - (short / long) ** 2)
    expected = {"area": area, "perimeter": length, "diameter": 2 * long, "width": 2 * short}
    expected |= {"compactness": 4 * np.pi * area / length**2, "solidity": 1, "border_32_turning": 1}
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=2e-4)
    assert max(value for name, value in found.items() if name.startswith(("asym", "notch_"))) < 1e-3


def test_an_egg_is_symmetric_about_one_axis_only():
    found = describe(fourier.fit(TURN * (1 + 0.15 * (TURN**2).real + 0.1 * (TURN**3).real)))
    assert found["asymmetry_best_axis"] < 0.01 < 0.04 < found["asymmetry_cross_axis"]


@pytest.mark.parametrize("seed", range(20))
def test_pose_leaves_aligned_coefficients_unchanged_and_is_recovered(seed):
    random = np.random.default_rng(seed)
    points, template = blob(seed), unit(blob(99))
    shift, zoom, angle, first = (
        random.normal(0, 50, 2) @ [1, 1j],
        random.uniform(0.1, 90),
        random.uniform(0, 6),
        random.integers(1, 720),
    )
    original, moved = (
        fourier.fit(points),
        fourier.fit(shift + zoom * np.exp(1j * angle) * np.roll(points, -first)),
    )
    curves, scales = fourier.normalise(np.array([original, moved]))
    aligned = align(curves, template)
    sides = np.abs(np.roll(points, -1) - points)
    np.testing.assert_allclose(aligned.shapes[1], aligned.shapes[0], atol=1e-6)
    assert moved[50] == pytest.approx(shift + zoom * np.exp(1j * angle) * original[50])
    assert scales[1] / scales[0] == pytest.approx(zoom)
    assert (aligned.angles[1] - aligned.angles[0]) % (2 * np.pi) == pytest.approx(angle, abs=1e-5)
    assert (aligned.starts[0] - aligned.starts[1]) % 1 == pytest.approx(
        sides[:first].sum() / sides.sum(), abs=1e-6
    )


def test_repeated_points_start_and_direction_do_not_change_descriptors():
    points = blob(3, 0.1)
    expected = describe(fourier.fit(points))
    np.testing.assert_allclose(fourier.fit(np.repeat(points, 1 + np.arange(720) % 3)), fourier.fit(points))
    found = describe(fourier.fit(2j * np.roll(points[::-1], 77)))
    for name in SIZES:
        found[name] /= 4 if name == "area" else 2
    assert found == pytest.approx(expected, abs=0.015)


def test_alignment_matches_a_search_by_brute_force():
    curves, template = np.array([unit(blob(seed, 0.02 + seed / 400)) for seed in range(40)]), unit(blob(99))
    target = fourier.evaluate(template, 1000)
    errors = np.empty((40, 1000))
    for row, points in enumerate(fourier.evaluate(curves, 1000)):
        restarted = np.lib.stride_tricks.sliding_window_view(np.tile(points, 2), 1000)[:1000]
        errors[row] = 2 - 2 * np.abs(restarted @ target.conj()) / 1000
    np.testing.assert_allclose(align(curves, template, exact=False).distances, errors[:, ::10].min(axis=1))
    gains = errors.min(axis=1) - align(curves, template).distances
    assert gains.min() > -1e-12 and gains.max() < 1e-5


def test_circles_align_although_every_start_is_as_good():
    aligned = align(unit(TURN * 1j)[None], unit(TURN))
    np.testing.assert_allclose(aligned.shapes[0], unit(TURN), atol=1e-9)


def test_the_mean_shape_is_recovered_whatever_the_order_and_poses():
    random, truth = np.random.default_rng(0), blob(5, 0.12)
    copies = [
        np.roll(truth * np.abs(blob(n, 0.01)), 9 * n) * np.exp(1j * random.uniform(0, 7)) for n in range(60)
    ]
    curves = np.array([unit(copy) for copy in copies])
    mean = mean_shape(curves)
    assert align(mean[None], unit(truth)).distances[0] < 2e-5
    np.testing.assert_allclose(mean_shape(curves[::-1] * 1j), mean, atol=1e-6)


def test_the_first_mode_is_the_planted_one():
    stretches = np.random.default_rng(0).uniform(1.2, 1.5, 50)
    shapes = np.array([unit(ellipse(stretch, 1)) for stretch in stretches])
    modes = principal_modes(shapes, 3)
    assert modes.shares[0] > 0.99
    assert abs(np.corrcoef(fourier.to_real(shapes) @ modes.directions[0], stretches)[0, 1]) > 0.99


def test_clusters_recover_planted_families():
    families = np.repeat([0, 1, 2], [20, 14, 8])
    outlines = [blob(n, 0.005) for n in range(42)]
    curves = np.array(
        [
            unit(each * (1 + 0.2 * np.cos((family + 2) * np.angle(each))))
            for each, family in zip(outlines, families, strict=True)
        ]
    )
    assert np.array_equal(find_clusters(align(curves, mean_shape(curves)).shapes).members, families)


def test_a_planted_bump_is_located_and_chance_is_not():
    bump = 1 + 0.15 * np.exp(-((np.angle(-blob(0)) / 0.2) ** 2))
    has_bump = np.arange(60) % 2 == 1
    profiles = border_profiles(np.array([unit(blob(n, 0.01) * bump ** has_bump[n]) for n in range(60)]))
    found = border_differences(profiles, has_bump[None])
    first, second = profiles[has_bump, 0, 64], profiles[~has_bump, 0, 64]
    cohen = (first.mean() - second.mean()) / np.sqrt((first.var(ddof=1) + second.var(ddof=1)) / 2)
    assert found.effects[0, 0, 64] == pytest.approx(cohen, rel=1e-4)
    assert abs(found.effects[0, 0].argmax() - 64) <= 2 and cohen > found.chance
    unrelated = border_differences(profiles, (np.arange(60) < 30)[None])
    assert np.abs(unrelated.effects).max() < unrelated.chance
