import numpy as np
import pytest
import skimage.data
from numpy.testing import assert_allclose
from scipy.ndimage import gaussian_filter

import fastdenoise as fd
from tests.images import SIGMA, colour, grey, noisy, rmse


def blur(image, sigma):
    return 0.98 * gaussian_filter(image, 1.0)


SMALL = noisy(grey(9, 11)).astype(float)
W = np.array([blur(unit.reshape(9, 11), 0).ravel() for unit in np.eye(99)]).T
I = np.eye(99)  # noqa: E741


@pytest.mark.parametrize("options", [{"rho": 1}, {"rho": 0.4, "tau": 1}, {"rho": 3}])
def test_sos_converges_to_the_laplacian_regulariser(options):
    expected = np.linalg.solve(I + options["rho"] * (I - W), W @ SMALL.ravel())
    assert_allclose(
        fd.sos(SMALL, SIGMA, denoiser=blur, iterations=80, **options).ravel(), expected, atol=1e-6
    )
    assert rmse(fd.sos(SMALL, SIGMA, denoiser=blur, **options).ravel(), expected) < 0.005 * SIGMA


@pytest.mark.parametrize(
    ("booster", "matrix"),
    [
        (fd.twicing, I - np.linalg.matrix_power(I - W, 3)),
        (fd.bregman, I - np.linalg.matrix_power(I - W, 3)),
        (fd.diffusion, np.linalg.matrix_power(W, 3)),
    ],
)
def test_feedback_has_its_closed_form(booster, matrix):
    assert_allclose(
        booster(SMALL, SIGMA, denoiser=blur, iterations=3).ravel(), matrix @ SMALL.ravel(), atol=1e-8
    )


@pytest.mark.parametrize(("booster", "width"), [(fd.twicing, 2.5), (fd.bregman, 2.5), (fd.diffusion, 0.4)])
def test_the_chosen_count_is_nearly_the_best(booster, width):
    clean = grey(200, 200)
    image, options = noisy(clean), {"denoiser": lambda image, sigma: gaussian_filter(image, width)}
    best = min(rmse(booster(image, SIGMA, iterations=count, **options), clean) for count in range(1, 31))
    assert rmse(booster(image, SIGMA, **options), clean) < 1.02 * best


def test_whitening_restores_only_where_structure_was_lost():
    clean = np.zeros((64, 128))
    clean[:, :64] = 40 * np.sin(np.arange(64) / 2.5)
    image = noisy(clean)
    options = {"denoiser": lambda image, sigma: gaussian_filter(image, 4)}
    change = fd.whiten_residual(image, SIGMA, iterations=2, **options) - gaussian_filter(image, 4)
    assert np.corrcoef(change[:, :56].ravel(), clean[:, :56].ravel())[0, 1] > 0.6
    assert (change[:, 76:116] == 0).mean() > 0.5


def test_sure_tunes_sos_for_a_strangers_denoiser():
    clean = grey(200, 200)
    image = noisy(clean, 40)

    def stranger(image, sigma):
        return fd.ksvd(image, sigma, dictionary="dct")

    assert fd.psnr(clean, fd.sos(image, 40, denoiser=stranger)) > fd.psnr(clean, stranger(image, 40)) + 0.15


@pytest.mark.parametrize("denoiser", [blur, fd.nlm, fd.bm3d, fd.ksvd])
def test_sure_is_close_to_the_true_error(denoiser):
    clean = skimage.data.camera()
    image = noisy(clean, 25)
    assert fd.mc_sure(image, 25, denoiser=denoiser) == pytest.approx(
        rmse(denoiser(image, 25), clean) ** 2, rel=0.1
    )


@pytest.mark.parametrize("booster", fd.BOOSTERS.values())
def test_the_denoiser_sees_unclipped_floats_in_the_callers_layout(booster):
    image, calls = noisy(colour()).clip(0, 255).astype(np.uint8).transpose(2, 0, 1), []

    def spy(image, *, sigma):
        calls.append((image.shape, image.dtype.kind, sigma))
        image += 300
        return image

    assert booster(image, SIGMA, denoiser=spy, channel_axis=0).dtype == np.uint8
    assert calls[0] == (image.shape, "f", SIGMA)
    assert {call[:2] for call in calls} == {(image.shape, "f")}
    with pytest.raises(TypeError, match="lambda image, sigma: gaussian"):
        booster(image, SIGMA, denoiser=gaussian_only)
    with pytest.raises(ValueError, match="denoiser returned shape"):
        booster(image, SIGMA, denoiser=lambda image, sigma: image[1:])


def gaussian_only(image, width=1):
    return gaussian_filter(image, width)


@pytest.mark.parametrize(("data_term", "weights"), [("plain", I), ("weighted", W)])
@pytest.mark.parametrize("rho", [0.5, 3])
def test_laplacian_objectives_have_their_closed_forms(data_term, weights, rho):
    expected = np.linalg.solve(weights + rho * (I - W), weights @ SMALL.ravel())
    options = {"denoiser": blur, "data_term": data_term, "rho": rho}
    assert_allclose(
        fd.laplacian_regularize(SMALL, SIGMA, iterations=150, **options).ravel(), expected, atol=1e-6
    )
    assert rmse(fd.laplacian_regularize(SMALL, SIGMA, **options).ravel(), expected) < 0.01 * SIGMA
