import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastdenoise as fd
from tests.images import SIGMA, colour, decibels_worse, grey, noisy, rmse

# Rounding can flip a threshold or a match, so "the same" is a small share of the noise, not exact.
SAME = SIGMA / 15


def test_type_and_units_do_not_matter(denoiser):
    eight = noisy(grey()).round().clip(0, 255).astype(np.uint8)
    expected = denoiser(eight, SIGMA, dtype=np.float64)
    rounded = denoiser(eight, SIGMA)
    assert rounded.dtype == np.uint8
    assert abs(rounded - expected.clip(0, 255)).max() < 0.501
    for scale, offset, dtype in [
        (257, 0, "u2"),
        (1 / 255, 0, "f4"),
        (4, -1024, "i2"),
        (1e-3, 1e7, "f8"),
        (1e60, 0, "f8"),
    ]:
        result = denoiser((eight * float(scale) + offset).astype(dtype), SIGMA * scale)
        assert result.dtype == dtype
        assert rmse((result.astype(float) - offset) / scale, expected) < SAME


def test_extremes_saturate(denoiser):
    board = (np.indices((24, 24)).sum(0) % 2 * 65535).astype(np.uint16)
    np.testing.assert_allclose(
        denoiser(board, 2000), denoiser(board, 2000, dtype="f8").clip(0, 65535), atol=0.51
    )
    step = noisy(np.tile(np.repeat([0, 255], 24), (32, 1))).clip(0, 255).astype(np.uint8)
    result = denoiser(step, SIGMA)
    assert result[:, :20].max() < 100
    assert result[:, 28:].min() > 155


def test_a_star_spares_the_far_background(denoiser):
    clean = 1e-3 + grey(96, 160) * 1e-6
    sky = noisy(clean, SIGMA * 1e-6)
    starry = sky.copy()
    starry[10, 10] = 1e4
    result, far = denoiser(starry, SIGMA * 1e-6), np.s_[:, 70:]
    assert result[10, 10] == 1e4
    assert decibels_worse(clean[far], result[far], denoiser(sky, SIGMA * 1e-6)[far]) < 0.15


@pytest.mark.parametrize("sigma", [SIGMA, None])
def test_constants_survive(denoiser, sigma):
    for image in (np.zeros((20, 20)), np.full((20, 20, 3), 7, np.uint8), np.full((5, 5), 0.25)):
        np.testing.assert_allclose(denoiser(image, sigma), image, atol=1e-4)


def test_identical_channels_are_one_grey_image(denoiser):
    image = noisy(grey())
    assert_array_equal(denoiser(np.dstack([image] * 3), SIGMA), np.dstack([denoiser(image, SIGMA)] * 3))


@pytest.mark.parametrize("fill", [0, 130])
def test_a_constant_fill_stays(denoiser, fill):
    clean, disc = grey(64, 64), np.hypot(*(np.indices((64, 64)) - 31.5)) < 29
    result = denoiser(np.where(disc, noisy(clean), fill), SIGMA)
    assert (result[~disc] == fill).all()
    assert decibels_worse(clean[disc], result[disc], denoiser(noisy(clean), SIGMA)[disc]) < 1


@pytest.mark.parametrize("mean", [0.03, 0.5])
def test_zero_counts_are_samples(mean):
    counts = np.random.default_rng(0).poisson(mean, (128, 128)).astype(np.uint8)
    result = fd.denoise(counts, mean**0.5, dtype=float)
    assert (result[counts == 0] > 0).mean() > 0.9
    if mean > 0.1:  # sparser counts are too far from the Gaussian noise that sigma states
        assert result.mean() == pytest.approx(counts.mean(), rel=0.05)


def test_any_byte_order_and_layout(denoiser, tmp_path):
    image = noisy(grey())
    np.save(tmp_path / "big.npy", np.asfortranarray(image.astype(">f4")))
    result = denoiser(np.load(tmp_path / "big.npy", mmap_mode="r"), SIGMA)
    assert result.dtype == ">f4"
    assert_array_equal(result, denoiser(image, SIGMA))


def test_missing_pixels_stay_missing(denoiser):
    clean = grey()
    image = noisy(clean)
    holed = image.copy()
    holed[:3], holed[30, 30], holed[40, 12], holed[20, 50] = np.nan, np.nan, np.inf, -np.inf
    before, present = holed.copy(), np.isfinite(holed)
    result = denoiser(holed, SIGMA)
    assert_array_equal(holed, before)
    assert_array_equal(result[~present], holed[~present])
    assert decibels_worse(clean[present], result[present], denoiser(image, SIGMA)[present]) < 0.6

    masked = denoiser(np.ma.array(np.where(present, image, 1e9), mask=~present), SIGMA)
    assert_array_equal(masked.mask, ~present)
    assert_array_equal(masked.data, np.where(present, result, np.float32(1e9)))
    assert np.isnan(denoiser(np.full((9, 9), np.nan))).all()


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i8", "u8"])
def test_finite_in_finite_out(dtype):
    top = np.finfo(dtype).max if dtype[0] == "f" else np.iinfo(dtype).max
    image = (np.random.default_rng(0).random((24, 24)) < 0.7) * np.array(top, dtype)
    result = fd.denoise(image, float(top) / 10)
    assert np.isfinite(result).all()
    assert (result[image > 0] > top // 2).all()


@pytest.mark.parametrize("sigma", [1e-3, 1e-5, 1e-9])
def test_faint_noise_is_never_made_worse(denoiser, sigma):
    if denoiser is fd.robust_pca:
        pytest.skip("details that stand this far out of the noise are what it takes for impulses")
    clean = grey(40, 40).astype(float) / 255
    image = clean + np.random.default_rng(0).normal(0, sigma, clean.shape)
    assert rmse(denoiser(image, sigma), clean) < 1.5 * sigma


def test_sigma_zero_returns_a_copy(denoiser):
    image = noisy(colour(16, 16))
    result = denoiser(image, 0)
    assert_array_equal(result, image)
    assert not np.shares_memory(result, image)


def test_sigma_per_channel():
    clean, scales = colour(), np.array([1, 100, 0.01], np.float32)
    image = noisy(clean)
    assert rmse(fd.denoise(image * scales, SIGMA * scales) / scales, fd.denoise(image, SIGMA)) < SAME
    assert_array_equal(fd.denoise(image, [SIGMA, 0, SIGMA])[..., 1], image[..., 1])


@pytest.mark.parametrize("sigma", [SIGMA, None])
def test_alpha_passes_through(sigma):
    image, (y, x) = noisy(colour(64, 64)), np.indices((64, 64))
    for alpha in (
        np.full((64, 64), 255),
        3 * x + y,
        (20 * (24 - np.hypot(y - 32, x - 32))).clip(0, 255).round(),
    ):
        result = fd.denoise(np.dstack([image, alpha.astype(np.float32)]), sigma)
        assert_array_equal(result[..., 3], alpha)
        assert rmse(result[..., :3], fd.denoise(image, sigma)) < SAME


def test_sigma_in_the_wrong_units_warns(denoiser):
    with pytest.warns(UserWarning, match="image's own units") as caught:
        denoiser(noisy(grey(16, 16)) / 255, 25)
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        ({"sigma": -1}, ValueError, "sigma"),
        ({"sigma": np.nan}, ValueError, "sigma"),
        ({"sigma": [1, 2]}, ValueError, "sigma has 2"),
        ({"sigma": "5"}, TypeError, "sigma"),
        ({"image": np.zeros((8, 8), complex), "dtype": "f4"}, TypeError, "complex"),
        ({"sigma": np.ones((8, 9))}, ValueError, "sigma has shape"),
        ({"sigma": np.full((8, 8), np.nan)}, ValueError, "sigma"),
        ({"sigma": None, "noise": "pink"}, ValueError, "noise"),
        ({"image": np.zeros((8, 8), bool)}, TypeError, "bool"),
        ({"image": np.zeros((0, 8))}, ValueError, "empty"),
        ({"image": np.zeros(8)}, ValueError, "dimensions"),
        ({"image": np.zeros((32, 32, 7))}, ValueError, "channel_axis"),
        ({"image": np.full((8, 8), np.nan), "dtype": "u1"}, ValueError, "dtype"),
        ({"channel_axis": 0}, ValueError, "channel_axis"),
        ({"dtype": complex}, TypeError, "dtype"),
        ({"threads": 0}, ValueError, "threads"),
        ({"progress": True}, TypeError, "progress"),
        ({"colour": True}, TypeError, "colour"),
    ],
)
def test_bad_arguments_are_named(denoiser, arguments, error, cause):
    with pytest.raises(error, match=cause):
        denoiser(**{"image": noisy(grey(8, 8)), "sigma": SIGMA} | arguments)


@pytest.mark.parametrize("width", [1, 2, 3])
@pytest.mark.parametrize("sigma", [None, SIGMA])
def test_a_thin_border_or_a_dead_line_is_a_fill(width, sigma):
    image = np.pad(noisy(grey() + 1000), width)
    image[:, 30] = 0
    result = fd.denoise(image, sigma)
    assert_array_equal(result[image == 0], 0)
    assert_allclose(result, fd.denoise(np.ma.masked_equal(image, 0), sigma).data, atol=1e-3)


@pytest.mark.parametrize(("scale", "sigma"), [(1, 0.1), (257, 0.1), (16, 0.08)])
def test_a_sigma_for_an_image_from_0_to_1_gets_a_warning(scale, sigma):
    with pytest.warns(UserWarning, match="own units, and its noise looks like") as caught:
        fd.denoise(scale * noisy(grey(), 25), sigma)
    assert caught[0].filename == __file__
