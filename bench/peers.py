"""Other denoisers as ``f(noisy, sigma)`` on 0..255, each with its best settings. They import on first call."""

import numpy as np
import scipy


def bm3d(noisy: np.ndarray, sigma: float) -> np.ndarray:
    import bm3d

    return (bm3d.bm3d if noisy.ndim == 2 else bm3d.bm3d_rgb)(noisy / 255, sigma / 255) * 255


def bm3dornl(noisy: np.ndarray, sigma: float) -> np.ndarray:
    from bm3dornl.bm3d import bm3d_ring_artifact_removal

    low, span = noisy.min(), np.ptp(noisy)
    settings = {"mode": "generic", "sigma_random": sigma / span, "step_size": 4, "search_window": 24}
    return bm3d_ring_artifact_removal((noisy - low) / span, **settings) * span + low


def _through_vapoursynth(noisy: np.ndarray, build) -> np.ndarray:
    import vapoursynth as vs

    vs.core.num_threads = 1
    blank = vs.core.std.BlankClip(width=noisy.shape[1], height=noisy.shape[0], format=vs.GRAYS, length=1)

    def fill(n, f):
        frame = f.copy()
        np.divide(noisy, 255, out=np.asarray(frame[0]))
        return frame

    return np.asarray(build(vs.core, vs.core.std.ModifyFrame(blank, blank, fill)).get_frame(0)[0]) * 255


def bm3dcpu(noisy: np.ndarray, sigma: float) -> np.ndarray:
    def build(core, clip):
        settings = {"sigma": 1.4 * sigma, "block_step": 4, "bm_range": 9}
        return core.bm3dcpu.BM3D(clip, ref=core.bm3dcpu.BM3D(clip, **settings), **settings)

    return _through_vapoursynth(noisy, build)


def nlm_ispc(noisy: np.ndarray, sigma: float) -> np.ndarray:
    return _through_vapoursynth(
        noisy, lambda core, clip: core.nlm_ispc.NLMeans(clip, d=0, a=5, s=2, h=0.88 * sigma)
    )


def skimage_nlm(noisy: np.ndarray, sigma: float) -> np.ndarray:
    from skimage.restoration import denoise_nl_means

    return denoise_nl_means(noisy, patch_size=5, patch_distance=6, h=0.6 * sigma, sigma=sigma)


def skimage_tv(noisy: np.ndarray, sigma: float) -> np.ndarray:
    from skimage.restoration import denoise_tv_chambolle

    return denoise_tv_chambolle(noisy, weight=0.8 * sigma)


def skimage_cycle_spin(noisy: np.ndarray, sigma: float) -> np.ndarray:
    from skimage.restoration import cycle_spin, denoise_wavelet

    return cycle_spin(noisy, denoise_wavelet, 3, workers=1, func_kw={"sigma": sigma, "wavelet": "sym4"})


def opencv_nlm(noisy: np.ndarray, sigma: float) -> np.ndarray:
    import cv2

    return cv2.fastNlMeansDenoising(noisy.round().clip(0, 255).astype(np.uint8), None, 0.95 * sigma, 7, 21)


def opencv_bilateral(noisy: np.ndarray, sigma: float) -> np.ndarray:
    import cv2

    return cv2.bilateralFilter(noisy, 9, 3 * sigma, 1.8)


def scipy_gaussian(noisy: np.ndarray, sigma: float) -> np.ndarray:
    return scipy.ndimage.gaussian_filter(noisy, sigma / 25)


def scipy_wiener(noisy: np.ndarray, sigma: float) -> np.ndarray:
    return scipy.signal.wiener(noisy, 5, sigma**2)


def scipy_fourier(noisy: np.ndarray, sigma: float) -> np.ndarray:
    spectrum = scipy.ndimage.fourier_gaussian(scipy.fft.rfft2(noisy), sigma / 25, noisy.shape[1])
    return scipy.fft.irfft2(spectrum, noisy.shape)
