"""Each method's distance from BM3D, which is itself held to the authors' package."""

import functools

import pytest
import skimage.data

import fastdenoise as fd
from fastdenoise.presets import QUALITIES
from tests.images import noisy

CLEAN = skimage.data.camera()[60:316, 130:386]
NOISY = noisy(CLEAN, 25)
# The least that each gains on BM3D, in dB.
MARGINS = {
    "bm3d": 0,
    "nlm": -1.0,
    "ksvd": -0.5,
    "lpg_pca": -0.3,
    "patch_pca": -1.0,
    "ncsr": -0.1,
    "wnnm": 0.1,
    "group_sparse_variational": 0.1,
    "epll": -0.3,
    "lssc": -0.3,
    "bm3d_sapca": 0.05,
    "robust_pca": -0.8,
    "bls_gsm": -1.2,
    "ica": -1.4,
    "kernel_regression": -1.4,
    "wavelet": -1.6,
    "total_variation": -2.0,
    "perona_malik": -2.8,
    "kalman": -2.0,
    "bilateral": -2.7,
    "yaroslavsky": -3.0,
    "wiener": -3.6,
    "curvature_motion": -3.8,
    "gaussian": -4.2,
    "lowpass": -4.4,
}


@functools.cache
def score(method, **options):
    return fd.psnr(CLEAN, method(NOISY, 25, **options))


@pytest.mark.parametrize("name", fd.METHODS)
def test_a_method_keeps_its_place(name):
    assert score(fd.METHODS[name]) >= score(fd.bm3d) + MARGINS[name]


def test_qualities_rise():
    scores = [score(fd.denoise, quality=quality) for quality in QUALITIES]
    assert scores == sorted(set(scores))


def test_nearer_bases_fit_better():
    scores = [score(fd.patch_pca, scope=scope) for scope in ("global", "hierarchical", "local")]
    assert scores == sorted(set(scores))
