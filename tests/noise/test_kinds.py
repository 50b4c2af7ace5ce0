"""Speckle, Rician noise, photon counts and complex pixels."""

import numpy as np
import pytest
import skimage.data
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter

import fastdenoise as fd
from fastdenoise.noise.kinds import Rician, Speckle
from tests.camera import log_speckle, magnitude
from tests.images import decibels_worse, grey, noisy, rmse

SCENE = gaussian_filter(skimage.data.camera().astype(float), 1)[::2, ::2] + 10
PATCHES = np.kron([[0.002, 0.05], [0.4, 3]], np.ones((96, 96)))
INNER = [np.s_[y + 12 : y + 84, x + 12 : x + 84] for y in (0, 96) for x in (0, 96)]
SOME_OF_EACH = [fd.denoise, fd.nlm, fd.total_variation, fd.twicing]


def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("looks", [0.5, 1, 4, 50])
def test_speckle_is_evened_and_restored_without_bias(looks):
    response, pixels = Speckle(looks), 7 * rng().gamma(looks, 1 / looks, 400_000)
    stable = response.stabilise(pixels)
    assert stable.std() == pytest.approx(1, abs=0.01)
    assert response.restore(stable.mean()) == pytest.approx(7, rel=0.01)


@pytest.mark.parametrize("signal", [1, 2, 5, 19, 60, 10_000])
def test_rician_noise_is_evened_and_its_floor_removed(signal):
    response, pixels = Rician(3), magnitude(np.full((600, 600), 3.0 * signal), 3, rng())
    stable = response.stabilise(pixels)
    assert stable.std() == pytest.approx(1, abs=0.1)
    assert response.restore(stable.mean(keepdims=True)).item() == pytest.approx(3 * signal, abs=0.1)
    assert response.variance(pixels.mean()) == pytest.approx(pixels.var(), rel=0.02)


@pytest.mark.parametrize("looks", [1, 4])
@pytest.mark.parametrize("kind", [None, "speckle"])
def test_speckle_is_found(looks, kind):
    (found,) = fd.estimate_noise(SCENE * rng().gamma(looks, 1 / looks, SCENE.shape), kind=kind).responses
    assert found.looks == pytest.approx(looks, rel=0.12)


@pytest.mark.parametrize("function", SOME_OF_EACH)
@pytest.mark.parametrize("noise", [None, fd.NoiseModel.speckle(1)])
def test_speckle_keeps_its_light_at_every_level(function, noise):
    image = PATCHES * rng().gamma(1, 1, PATCHES.shape)
    result = function(image, noise=noise)
    for patch in INNER:
        assert result[patch].mean() == pytest.approx(image[patch].mean(), rel=0.04)
        assert result[patch].std() < 0.4 * image[patch].std()


def test_rounded_speckle_with_zeros_keeps_its_light():
    image = (3 * rng().gamma(1, 1, (128, 128))).round().astype(np.uint8)
    result = fd.denoise(image, noise=fd.NoiseModel.speckle(1))
    assert result.mean() == pytest.approx(image.mean(), rel=0.02)
    assert result.std() < 0.3 * image.std()


@pytest.mark.parametrize("function", SOME_OF_EACH)
def test_the_rician_floor_goes_only_when_asked(function):
    clean = SCENE * (np.arange(256) >= 96)
    image = magnitude(clean, 15, rng())
    assert function(image)[:, :80].mean() == pytest.approx(image[:, :80].mean(), rel=0.02)
    for noise in ("rician", fd.NoiseModel.rician(15)):
        result = function(image, noise=noise)
        assert result[:, :80].mean() < 0.35 * image[:, :80].mean()
        assert result[:, 110:].mean() == pytest.approx(clean[:, 110:].mean(), rel=0.01)


@pytest.mark.parametrize("background", [True, False])
def test_rician_sigma_is_found(background):
    image = magnitude(SCENE * (np.arange(256) >= 96 * background), 15, rng())
    assert fd.estimate_noise(image, kind="rician").sigma == pytest.approx((15,), rel=0.06)


def test_a_kind_binds_the_estimate():
    counts = 2.0 * rng().poisson(SCENE / 4)
    assert fd.estimate_noise(counts).responses[0].gain == pytest.approx(2, rel=0.1)
    assert fd.estimate_noise(counts, kind="white").responses == ()
    flat = 2.5 * rng().poisson(400, (128, 128)) + rng().normal(0, 1, (128, 128))
    assert fd.estimate_noise(flat).responses == ()
    assert fd.estimate_noise(flat, kind="poisson-gaussian").responses[0].gain == pytest.approx(2.5, rel=0.08)


@given(st.integers(1, 9), st.sampled_from([0, 7, 1000]), st.sampled_from([0.03, 0.2, 1.4, 4.6, 11.5]))
def test_integer_counts_keep_their_light_at_any_gain_and_offset(gain, offset, mean):
    counts = (offset + gain * rng().poisson(mean, (128, 128))).astype(np.uint16)
    assert fd.denoise(counts).mean() - offset == pytest.approx(counts.mean() - offset, rel=0.02, abs=0.002)
    assert fd.denoise(counts, dtype=float).std() < 0.2 * counts.std()


def test_a_stated_sigma_keeps_faint_light_in_integers():
    image = noisy(np.full((128, 128), 100.3), 1.5).round().astype(np.uint16)
    assert fd.denoise(image, 1.5).mean() == pytest.approx(image.mean(), abs=0.02)


def test_pulses_of_any_height_from_single_photons_are_noise():
    light = np.tile(np.linspace(0.02, 0.3, 256), (256, 1))
    photons = rng().poisson(light)
    frame = rng().gamma(photons + 1e-9, 60).round().clip(0, 255).astype(np.uint8)
    result = fd.denoise(frame, dtype=float)
    assert rmse(result, 60 * light) < 0.3 * rmse(frame, 60 * light)
    assert result.mean() == pytest.approx(frame.mean(), rel=0.02)


def test_speckle_on_a_logarithmic_scale_gets_a_margin_for_its_long_tail():
    clean, scan = log_speckle(gaussian_filter(SCENE, 5), rng())
    assert fd.estimate_noise(scan).margins[0] > 1.2
    assert (
        decibels_worse(clean, fd.denoise(scan, dtype=float), fd.denoise(scan, rmse(scan, clean), dtype=float))
        < -0.2
    )


@pytest.mark.parametrize("function", SOME_OF_EACH)
@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_complex_pixels_are_two_parts_with_that_sigma(function, dtype):
    field = grey() * np.exp(1j * np.linspace(0, 6, 64))
    image = (noisy(field.real, 15) + 1j * noisy(field.imag, 15, seed=1)).astype(dtype)
    result = function(image, 15)
    assert result.dtype == dtype
    assert_array_equal(result.real, function(image.real, 15))
    assert_array_equal(result.imag, function(image.imag, 15))


def test_complex_noise_is_estimated_and_gaps_stay():
    field = SCENE * np.exp(1j * np.linspace(0, 6, 256))
    image = noisy(field.real, 15) + 1j * noisy(field.imag, 15, seed=1)
    image[5, 5] = complex(np.nan, np.inf)
    assert fd.estimate_sigma(image) == pytest.approx(15, rel=0.05)
    result = fd.denoise(image)
    assert np.isnan(result[5, 5].real)
    assert result[5, 5].imag == np.inf
    assert_allclose(result[8:].mean(), field[8:].mean(), atol=0.3)
    assert rmse(abs(result - field)[8:], 0) < 7


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: fd.NoiseModel.speckle(0), "looks"),
        (lambda: fd.NoiseModel.rician(-1), "sigma"),
        (lambda: fd.denoise(noisy(0 * grey()), noise="speckle"), "negative"),
        (lambda: fd.denoise(noisy(0 * grey()), noise=fd.NoiseModel.speckle(2)), "negative"),
        (lambda: fd.denoise(-grey(), noise=fd.NoiseModel.rician(2)), "negative"),
        (lambda: fd.denoise(grey() * 1j, noise="rician"), "complex"),
        (lambda: fd.denoise(grey() * 1j, noise=fd.NoiseModel.speckle(2)), "complex"),
        (lambda: fd.denoise(grey(), 5, noise="rician"), "not both"),
        (lambda: fd.estimate_noise(grey(), kind="pink"), "kind"),
    ],
)
def test_mistakes_are_named(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
