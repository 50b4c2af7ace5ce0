"""With no sigma given, what only looks like noise is left alone."""

import numpy as np
import pytest
import skimage.data
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.ndimage import gaussian_filter

import fastdenoise as fd
from tests import scenes
from tests.camera import magnitude
from tests.images import decibels_worse, noisy, rmse

seeds = st.integers(0, 1000)


@given(seeds, st.integers(8, 30), st.booleans())
def test_print_is_unchanged(seed, size, inverted):
    page = scenes.page(np.random.default_rng(seed), 128, size)
    page = 255 - page if inverted else page
    assert_array_equal(fd.denoise(page), page)


@given(seeds, st.integers(4, 200), st.sampled_from([None, 2, 5]))
def test_labels_are_unchanged(seed, area, classes):
    labels = scenes.labels(np.random.default_rng(seed), 96, area, classes)
    assert_array_equal(fd.denoise(labels), labels)


def test_thin_lines_are_unchanged():
    drawing = scenes.drawing(np.random.default_rng(0)) / 255
    assert_array_equal(fd.denoise(drawing), drawing)


@pytest.mark.parametrize("size", [9, 16])
@pytest.mark.parametrize("paper", [220, 255])
def test_a_scan_gets_the_noise_of_its_paper(size, paper):
    clean = 20 + scenes.page(np.random.default_rng(0), 256, size) / 255 * (paper - 20)
    scan = noisy(clean, 5).round().clip(0, 255)
    assert fd.estimate_sigma(scan) == pytest.approx(5, rel=0.2)
    assert decibels_worse(clean, fd.denoise(scan), fd.denoise(scan, 5)) < 0.7


@pytest.mark.parametrize("size", [10, 24])
@pytest.mark.parametrize("paper", [250, 260])
@pytest.mark.parametrize("quality", [None, 85])
def test_soft_print_on_white_paper_is_no_grain(size, paper, quality):
    soft = gaussian_filter(20 + scenes.page(np.random.default_rng(0), 200, size) / 255 * (paper - 20), 0.8)
    scan = noisy(soft, 2).round().clip(0, 255).astype(np.uint8)
    scan = scan if quality is None else scenes.as_jpeg(scan, quality)
    assert decibels_worse(soft.clip(0, 255), fd.denoise(scan), scan) < 0.3


@pytest.mark.parametrize("width", [0.7, 1.0, 1.5])
@pytest.mark.parametrize("density", [0.02, 0.12])
def test_a_crowded_star_field_gains(width, density):
    clean = scenes.star_field(np.random.default_rng(0), 256, density, width)
    image = noisy(clean, 3)
    assert decibels_worse(clean, fd.denoise(image), image) < 0


@given(seeds, st.floats(0.3, 3), st.floats(0.02, 0.25), st.floats(0.9, 1.7), st.sampled_from([25, 100]))
def test_stars_of_any_width_are_no_noise(seed, width, density, power, faintest):
    clean = scenes.star_field(np.random.default_rng(seed), 192, density, width, power, faintest)
    image = noisy(clean, 3)
    assert decibels_worse(clean, fd.denoise(image), image) < 0.2


def test_the_sky_between_narrow_stars_sets_the_level():
    image = noisy(scenes.star_field(np.random.default_rng(0), 256, 0.2, 0.4), 3)
    image[:40, :40] = np.nan
    model = fd.estimate_noise(image)
    assert model.sigma == pytest.approx((3,), rel=0.2)
    assert "stars" in model.evidence[0]


@pytest.mark.parametrize("rate", [0.5, 2])
def test_amplified_photons_are_no_stars(rate):
    rng = np.random.default_rng(0)
    clean = 100 * rate * skimage.data.camera()[::2, ::2].astype(float) / 128
    image = noisy(rng.gamma(rng.poisson(clean / 100) + 1e-9, 100), 5)
    assert decibels_worse(clean, fd.denoise(image), image) < -8


@pytest.mark.parametrize("background", [0, 5])
@pytest.mark.parametrize("size", [12, 18])
def test_noise_that_is_clipped_at_black_is_no_count_of_photons(size, background):
    clean = 235 - scenes.page(np.random.default_rng(0), 256, size) / 255 * (235 - background)
    scan = noisy(clean, 2).round().clip(0, 255).astype(np.uint8)
    assert decibels_worse(clean, fd.denoise(scan, dtype=float), fd.denoise(scan, 2, dtype=float)) < 0.7


@pytest.mark.parametrize("channels", [1, 3])
def test_texture_with_no_flat_area_is_no_noise(channels):
    clean = scenes.dead_leaves(np.random.default_rng(0), 192, channels)
    image = noisy(clean, 3)
    assert decibels_worse(clean, fd.denoise(image), fd.denoise(image, 3)) < 0.5


@pytest.mark.parametrize("name", ["grass", "gravel", "coffee", "chelsea"])
def test_clean_textures_hardly_change(name):
    clean = getattr(skimage.data, name)()[:300, :300]
    assert fd.psnr(clean, fd.denoise(clean)) > 35


def test_mild_noise_on_a_photograph_is_not_overstated():
    clean = skimage.data.coffee()[:300, 200:500]
    assert fd.estimate_sigma(noisy(clean, 4)) == pytest.approx((4, 4, 4), rel=0.15)


@pytest.mark.parametrize("width", [0, 0.5, 0.7])
def test_anatomy_is_no_noise_and_its_background_understates_it(width):
    rng = np.random.default_rng(0)
    inside = np.hypot(*np.indices((192, 192)) - 96) < 64
    head = 6 * scenes.dead_leaves(rng, 192, smallest=1.5) * inside
    model = fd.estimate_noise(magnitude(head, 12, rng, width))
    assert 10 < model.responses[0].variance(np.array([700.0]))[0] ** 0.5 < 30
    assert model.responses[0].variance(np.array([15.0]))[0] ** 0.5 == pytest.approx(0.655 * 12, rel=0.2)


def test_a_clean_jpeg_is_not_made_worse():
    clean = skimage.data.astronaut()[:256, :256]
    compressed = scenes.as_jpeg(clean, 80)
    assert rmse(fd.denoise(compressed, dtype=float), clean) < rmse(compressed, clean)


@pytest.mark.parametrize("count", [1, 10, 100])
def test_markers_are_unchanged(count):
    markers = np.zeros((256, 256), np.uint16)
    markers.flat[np.random.default_rng(0).choice(markers.size, count, replace=False)] = 1 + np.arange(count)
    assert_array_equal(fd.denoise(markers), markers)
