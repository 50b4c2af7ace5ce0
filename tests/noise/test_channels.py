"""No channel takes on another's content."""

import numpy as np
import pytest
import skimage.data
from numpy.testing import assert_array_equal
from scipy.ndimage import gaussian_filter

import fastdenoise as fd
from fastdenoise.arrays import mosaic
from tests import scenes
from tests.images import colour, decibels_worse, grey, noisy, rmse

PHOTO = colour(128, 128)
RAW = (400 + 4 * grey(128, 128)) * np.tile([[0.6, 1], [1, 0.4]], (64, 64))


@pytest.mark.parametrize("sigma", [10, None])
@pytest.mark.parametrize("function", [fd.denoise, fd.wnnm, fd.nlm])
def test_an_empty_stain_is_denoised_as_if_alone(function, sigma):
    stains = noisy(np.stack([PHOTO[..., 0], np.full((128, 128), 30), PHOTO[..., 1]]), 10)
    together, alone = function(stains, sigma, channel_axis=0)[1], function(stains[1], sigma)
    assert rmse(together, 30) < 1.1 * rmse(alone, 30)
    assert (
        abs(np.corrcoef((together - alone).ravel() + 1e-9 * stains[1].ravel(), PHOTO[..., 0].ravel())[0, 1])
        < 0.2
    )


def test_stains_get_models_of_their_own():
    rng, scene = np.random.default_rng(0), gaussian_filter(grey(256, 256), 1)
    stains = [noisy(scene, 4), 3 * rng.poisson(scene.T / 3), scenes.labels(rng)]
    model = fd.estimate_noise(np.array(stains, float), channel_axis=0)
    assert model.sigma[0] == pytest.approx(4, rel=0.08)
    assert (model.responses[0], model.sigma[2]) == (None, 0)
    assert model.responses[1].gain == pytest.approx(3, rel=0.1)


@pytest.mark.parametrize("function", [fd.denoise, fd.twicing])
@pytest.mark.parametrize("sigma", [10, None])
@pytest.mark.parametrize("colours", [1, 3])
@pytest.mark.parametrize("blur", [0, 1, 4])
def test_an_intricate_alpha_is_unchanged(function, sigma, colours, blur):
    alpha = gaussian_filter(255.0 * (PHOTO[..., 0] > 170), blur).round()
    image = np.dstack([noisy(PHOTO[..., :colours], 10), alpha])
    result = function(image, sigma)
    assert_array_equal(result[..., -1], alpha)
    assert rmse(result[..., :-1], PHOTO[..., :colours]) < 6


@pytest.mark.parametrize("own", [2, 10])
def test_a_noisy_fourth_channel_is_a_band(own):
    clean = np.dstack([PHOTO, gaussian_filter(grey(128, 128), 1)])
    image = noisy(clean, np.array([10, 10, 10, own]))
    assert decibels_worse(clean[..., 3], fd.denoise(image)[..., 3], image[..., 3]) < -4


@pytest.mark.parametrize("shape", [(16, 16), (17, 20), (21, 19)])
def test_a_mosaic_splits_and_merges(shape):
    frames = np.random.default_rng(0).random((2, 1, *shape))
    planes = mosaic.split(frames)
    assert_array_equal(
        planes[:, 2, : shape[0] // 2, : shape[1] // 2], frames[:, 0, 1::2, :-1:2][..., : shape[1] // 2]
    )
    assert_array_equal(mosaic.merge(planes, shape), frames)


def test_only_a_mosaic_is_taken_for_one():
    rng = np.random.default_rng(0)
    assert mosaic.is_mosaic(noisy(RAW, 30)[None])
    assert mosaic.is_mosaic(noisy(RAW, 30)[None, 1:])
    others = [
        skimage.data.camera(),
        skimage.data.brick(),
        scenes.star_field(rng, 256, 0.1, 0.6),
        scenes.page(rng),
    ]
    others += [rng.poisson(0.2, (256, 256)), noisy(grey(128, 128)) + 30 * (np.arange(128) % 2)[:, None]]
    assert not any(mosaic.is_mosaic(image[None]) for image in others)


def blur(image, sigma):
    assert image.ndim == 2
    return gaussian_filter(image, 0.6)


@pytest.mark.parametrize("sigma", [30, None])
@pytest.mark.parametrize(
    "function",
    [fd.denoise, fd.gaussian, fd.twicing, lambda *given: fd.diffusion(*given, denoiser=blur, iterations=1)],
)
def test_a_mosaics_colours_do_not_mix(function, sigma):
    image = noisy(RAW, 30)[:127]
    error = function(image, sigma) - RAW[:127]
    assert max(abs(error[y::2, x::2].mean()) for y, x in mosaic.SITES) < 2
    assert rmse(error, 0) < 30 or function not in (fd.denoise, fd.twicing)


def test_a_mosaics_model_is_reusable():
    rng = np.random.default_rng(0)
    model = fd.estimate_noise(rng.poisson(RAW))
    assert str(model).startswith("Bayer mosaic")
    other = rng.poisson(RAW)
    assert decibels_worse(RAW, fd.denoise(other, noise=model), other) < -3
    assert 20 < fd.estimate_sigma(other) < 32
    with pytest.raises(ValueError, match="Bayer mosaic"):
        fd.denoise(PHOTO, noise=model)


def test_a_dark_frame_does_not_hide_a_mosaic():
    stack = noisy(np.stack([RAW, RAW, 0 * RAW, RAW, RAW]), 10)
    assert rmse(fd.denoise(stack)[0], RAW) < 10
