import dataclasses

import numpy as np
import pytest
import skimage.data
from scipy.ndimage import convolve, gaussian_filter, zoom

import fastdenoise as fd
from fastdenoise.noise.kinds import Curve, PoissonGaussian
from tests.camera import Camera
from tests.images import decibels_worse, grey, noisy, rmse

SCENE = skimage.data.camera()[::2, ::2].astype(float)
KERNEL = gaussian_filter(np.pad([[30.0]], 5), (0.5, 0.9))


def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("sigma", [8, 25, 60])
def test_white_noise_gets_the_simplest_model(sigma):
    model = fd.estimate_noise(noisy(SCENE, sigma))
    assert model.sigma[0] == pytest.approx(sigma, rel=0.07)
    assert model == fd.NoiseModel.white(model.sigma)
    assert len({model, fd.estimate_noise(noisy(SCENE, sigma))}) == 1
    with pytest.raises(dataclasses.FrozenInstanceError):
        model.sigma = (1,)


def test_fill_saturation_gaps_and_outliers_are_ignored():
    image = noisy(SCENE, 10).clip(max=215)
    image[:, :150], image[200:], image[100, 200] = 0, np.nan, -1e9
    assert fd.estimate_sigma(image) == pytest.approx(
        fd.estimate_sigma(noisy(SCENE, 10)[:200, 150:]), rel=0.16
    )


def test_one_estimate_for_each_channel_of_a_whole_stack():
    stack = rng().normal(size=(40, 16, 16, 2)) * [1, 50]
    assert fd.estimate_sigma(stack) == pytest.approx((1, 50), rel=0.08)


@pytest.mark.parametrize("peak", [5, 40, 200])
def test_photon_noise(peak):
    clean = 100 + 3 * SCENE * peak / 255
    image = 100 + 3 * rng().poisson(SCENE * peak / 255) + rng().normal(0, 1, SCENE.shape)
    assert fd.estimate_noise(image).responses[0].gain == pytest.approx(3, rel=0.15)
    told, blind = fd.denoise(image, noise=fd.NoiseModel.poisson_gaussian(3, 1, 100)), fd.denoise(image)
    assert decibels_worse(clean, blind, told) < 0.3
    assert rmse(told, clean) < rmse(fd.denoise(image, (image - clean).std()), clean)
    assert (blind - 100).mean() == pytest.approx((clean - 100).mean(), rel=0.01)


@pytest.mark.parametrize("name", ["bm3d", "nlm", "wnnm", "wavelet"])
def test_half_a_photon_keeps_its_brightness(name):
    counts = rng().poisson(0.5, (128, 128)).astype(np.uint16)
    result = fd.METHODS[name](counts, dtype=float)
    assert result.mean() == pytest.approx(counts.mean(), rel=0.01)
    assert result.std() < 0.3 * counts.std()


@pytest.mark.parametrize("photons", [0.3, 2, 15, 90])
@pytest.mark.parametrize("read_noise", [0, 3, 30])
def test_the_inverse_is_unbiased(photons, read_noise):
    response = PoissonGaussian(2, read_noise, 50)
    pixels = 50 + 2 * rng().poisson(photons, 400_000) + rng().normal(0, read_noise, 400_000)
    stable = response.stabilise(pixels)
    assert response.restore(stable.mean(keepdims=True)) == pytest.approx(pixels.mean(), abs=0.012)
    assert photons < 10 or stable.std() == pytest.approx(1, abs=0.01)


def test_a_curve_is_found_and_evens_the_noise():
    ramp = np.tile(np.linspace(0, 255, 400), (300, 1))
    truth = Curve((0, 60, 255), (4, 14, 3))
    image = ramp + truth.variance(ramp) ** 0.5 * rng().normal(size=ramp.shape)
    (found,) = fd.estimate_noise(image).responses
    levels = np.array([110, 160, 200])
    np.testing.assert_allclose(found.variance(levels) ** 0.5, truth.variance(levels) ** 0.5, rtol=0.15)
    np.testing.assert_allclose(truth.stabilise(image).std(0)[110:330], 1, atol=0.16)
    assert truth.restore(truth.stabilise(image).mean(0))[110:330].mean() == pytest.approx(
        image[:, 110:330].mean(), abs=0.03
    )


@pytest.mark.parametrize("name", ["bm3d", "wnnm", "nlm", "ksvd", "sos"])
def test_correlated_noise(name):
    method, image = getattr(fd, name), SCENE + convolve(rng().normal(size=SCENE.shape), KERNEL)
    model = fd.NoiseModel.correlated(kernel=KERNEL)
    told = method(image, noise=model)
    assert decibels_worse(SCENE, told, method(image, model.sigma)) < -0.3
    assert decibels_worse(SCENE, method(image), told) < 0.7


def test_a_kernel_and_its_spectrum_are_one_model():
    by_kernel = fd.NoiseModel.correlated(kernel=KERNEL)
    by_spectrum = fd.NoiseModel.correlated(spectrum=abs(np.fft.fft2(KERNEL, (64, 50))) ** 2)
    assert by_kernel.sigma == pytest.approx(by_spectrum.sigma) == (np.linalg.norm(KERNEL),)
    np.testing.assert_allclose(by_kernel.spectra, by_spectrum.spectra, atol=1e-6)
    assert "0.73 across" in str(by_kernel)


def test_a_camera_picture_matches_the_best_sigma_picked_from_the_truth():
    scene = zoom(skimage.data.astronaut()[40:168, 150:278].astype(float), (2, 2, 1), order=1)
    clean, picture = Camera(250, chroma_blur=2, reduction=0.5).pair(scene, shots=16)
    blind = [rmse(fd.denoise(picture, quality=q, dtype=float), clean) for q in ("fast", "balanced", "high")]
    assert blind[1] < 1.02 * min(
        rmse(fd.bm3d(picture, sigma, dtype=float), clean) for sigma in (10, 15, 20, 30, 45)
    )
    assert blind[0] > blind[1] > blind[2] / 1.025


@pytest.mark.parametrize("name", ["camera", "brick", "astronaut"])
def test_clean_pictures_hardly_change(name):
    clean = getattr(skimage.data, name)()
    assert fd.psnr(clean, fd.denoise(clean)) > 40


@pytest.mark.parametrize("function", [fd.denoise, fd.sos])
def test_strength(function):
    image = noisy(grey())
    full = function(image, 20)
    np.testing.assert_allclose(function(image, 20, strength=0.25), 0.75 * image + 0.25 * full, atol=1e-3)
    np.testing.assert_array_equal(function(image, 20, strength=0), image)
    assert rmse(function(image, 20, strength=1.5), function(image, 30)) < 0.5


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: fd.denoise(grey(), 5, noise=fd.NoiseModel.white(5)), "not both"),
        (lambda: fd.denoise(grey(), noise=5), "NoiseModel"),
        (lambda: fd.denoise(grey(), noise=fd.NoiseModel.white([1, 2])), "noise has 2"),
        (lambda: fd.denoise(grey(), strength=-1), "strength"),
        (lambda: fd.NoiseModel.poisson_gaussian(0), "gain"),
        (lambda: fd.NoiseModel.correlated(5), "kernel or spectrum"),
        (lambda: fd.NoiseModel.correlated(spectrum=-np.ones((4, 4))), "spectrum"),
    ],
)
def test_bad_models_are_refused(call, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        call()


@pytest.mark.parametrize("value", [4000, 65535, -9999])
def test_many_hot_pixels_are_no_noise(value):
    image = np.where(np.random.default_rng(1).random(SCENE.shape) < 0.02, value, noisy(SCENE, 15))
    assert fd.estimate_sigma(image) == pytest.approx(15, rel=0.15)


@pytest.mark.parametrize("function", [fd.denoise, fd.sos])
@pytest.mark.parametrize("mean", [0.1, 0.4, 1.3])
def test_integer_counts_keep_their_light(function, mean):
    light = np.tile(np.linspace(0.6, 1.4, 128) * mean, (128, 1))
    counts = np.random.default_rng(0).poisson(light).astype(np.uint8)
    result = function(counts)
    assert result.mean() == pytest.approx(counts.mean(), rel=0.03)
    assert rmse(gaussian_filter(result, 1.5, output=float), light) < 0.6 * rmse(
        gaussian_filter(counts, 1.5, output=float), light
    )


def test_a_faint_background_keeps_its_light_in_a_stack():
    light = np.tile(np.where(np.arange(96) < 64, 0.3, 20), (30, 64, 1))
    counts = np.random.default_rng(0).poisson(light).astype(np.uint16)
    background = fd.denoise(counts)[..., :32].mean(0)
    assert background.mean() == pytest.approx(0.3, rel=0.1)
    assert background.std() < counts[..., :32].mean(0).std()


@pytest.mark.parametrize("share", [0.05, 0.2])
def test_scattered_gaps_leave_the_model_as_it_is(share):
    rng = np.random.default_rng(0)
    counts = np.where(rng.random(SCENE.shape) < share, np.nan, rng.poisson(SCENE / 10))
    assert fd.estimate_noise(counts).responses[0].gain == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize("masked", [False, True])
def test_noise_is_found_when_most_pixels_are_missing(masked):
    absent, image = np.random.default_rng(1).random(SCENE.shape) < 0.7, noisy(gaussian_filter(SCENE, 2), 10)
    image = np.ma.array(image * ~absent, mask=absent) if masked else np.where(absent, np.nan, image)
    assert fd.estimate_sigma(image) == pytest.approx(10, rel=0.1)
