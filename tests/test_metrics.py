import numpy as np
import pytest
from skimage.metrics import structural_similarity

import fastdenoise as fd
from tests.images import colour, noisy


@pytest.mark.parametrize(
    ("value", "dtype", "peak"), [(9, "u1", 255), (9, "u2", 65535), (1, "f4", 1), (9, "f8", 255)]
)
def test_psnr_takes_its_peak_from_the_clean_image(value, dtype, peak):
    clean = np.full((4, 4), value, dtype)
    assert fd.psnr(clean, clean - 1) == pytest.approx(20 * np.log10(peak))
    assert fd.psnr(clean, clean + 1, data_range=10) == pytest.approx(20)
    assert fd.psnr(clean, clean) == np.inf


def test_psnr_skips_missing_pixels_and_guesses_no_odd_scale():
    assert fd.psnr([[0, np.nan, 0]], np.ma.array([[0.1, 0, 9]], mask=[[0, 0, 1]])) == pytest.approx(20)
    with pytest.raises(ValueError, match="data_range"):
        fd.psnr([[1000.0]], [[1.0]])
    with pytest.raises(ValueError, match="shape"):
        fd.psnr(np.zeros((2, 2)), np.zeros((2, 1)))


def test_ssim_is_the_published_variant():
    clean = colour()
    settings = {
        "gaussian_weights": True,
        "use_sample_covariance": False,
        "data_range": 255,
        "channel_axis": -1,
    }
    assert fd.ssim(clean, noisy(clean)) == pytest.approx(
        structural_similarity(clean, noisy(clean), **settings), 1e-4
    )
