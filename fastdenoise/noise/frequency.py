"""How the noise's power depends on frequency, from the flattest blocks of the image."""

import numpy as np

from .blocks import ACROSS, COSINES, DOWN, FREQUENCY, SIDE
from .spectrum import GRID, coefficient_variances

_FLATTEST, _FLATTER = 0.1, 0.5  # shares of the blocks
_COARSE_EMPHASIS = 1.5  # texture shows first at low frequencies
_UNEVENNESS = (
    0.15  # the growth in log power, from the flattest blocks to the flatter, that real noise shows too
)
_WHITE_RATIO = 1.45
_BELL_CAPS = (0.7, 1.07)  # for the first plane, which has the most texture, and for the others
_PEAK_SHARE = 0.5
_SHARPENING_STEPS = 1
_FEWEST_BLOCKS = 12
_HALVES = np.stack([half == (DOWN + ACROSS) % 2 for half in (0, 1)]) & (FREQUENCY > 0)
_MIDDLE, _HIGH = (FREQUENCY > 2.9) & (FREQUENCY < 5.1), FREQUENCY > 6.5
_RINGS = (FREQUENCY > 1.9) & (FREQUENCY < 3.2), (FREQUENCY > 3.5) & (FREQUENCY < 5.2)
_NEAR = np.exp(-((DOWN[:, None] - DOWN) ** 2 + (ACROSS[:, None] - ACROSS) ** 2) / 2) * (FREQUENCY > 0)
_NEAR /= _NEAR.sum(1, keepdims=True)


def _flattest_means(power: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """``(2, planes, frequencies)``: the mean power of the very flattest blocks, and of the next flattest.

    Each half of the frequencies is measured on the blocks that the other half finds flat.
    """
    weights = (
        _HALVES[:, None] / (expected + 1e-3 * expected.mean() + 1e-20) / (1 + FREQUENCY) ** _COARSE_EMPHASIS
    )
    roughness = np.einsum("pbf,hpf->hb", power, weights.astype(np.float32))
    first = max(int(_FLATTEST * power.shape[1]), min(_FEWEST_BLOCKS, power.shape[1] // 2), 1)
    second, means = max(int(_FLATTER * power.shape[1]), 2 * first), np.zeros((2, *expected.shape))
    for order, measured in zip(np.argsort(roughness, axis=1), _HALVES[::-1], strict=True):
        for mean, blocks in zip(
            means, (order[:first], order[min(first, len(order) - 1) : second]), strict=True
        ):
            mean += np.einsum("pbf->pf", power[:, blocks]) / len(blocks) * measured
    return means


def measure(coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The noise variance of ``(planes, blocks, frequencies)`` coefficients, and whether each plane's is white."""
    power = coefficients**2
    power = np.minimum(power, 1e6, out=power)
    flat, _ = _flattest_means(power, np.ones((len(power), SIDE**2)))
    flat, rougher = _flattest_means(power, np.einsum("pf,gf->pg", flat, _NEAR))
    # Noise is the same in every block, but texture grows with a block's rank: extrapolate to rank zero.
    growth = np.einsum("pf,gf->pg", np.log((rougher + 1e-20) / (flat + 1e-20)), _NEAR)
    margin = 1 / np.sqrt(_FLATTEST * power.shape[1] + 1)
    variances = flat * np.exp(-(growth - margin - _UNEVENNESS).clip(0))

    middle, high = variances[:, _MIDDLE].mean(1), variances[:, _HIGH].mean(1)
    upright, level = (variances[:, (a >= 5) & (b < 4)].mean(1) for a, b in ((DOWN, ACROSS), (ACROSS, DOWN)))
    limit = _WHITE_RATIO + 2 * margin
    white = (middle <= limit * high) & (
        np.maximum(upright, level) <= (limit - 0.2) * np.minimum(upright, level)
    )
    for plane, row in enumerate(variances):
        if white[plane]:
            row[:] = flat[plane, FREQUENCY > 5].mean()
            continue
        # A scene's power keeps rising towards zero frequency, where that of noise levels off like a bell.
        near, far = (row[ring].mean() + 1e-20 for ring in _RINGS)
        squares = [(FREQUENCY[ring] ** 2).mean() for ring in _RINGS]
        bell = near * max(near / far, 1) ** ((squares[0] - FREQUENCY**2) / (squares[1] - squares[0]))
        np.minimum(row, _BELL_CAPS[min(plane, 1)] * bell, out=row, where=FREQUENCY < 2.5)
        row[0] = max(row[1], row[SIDE])
    return variances, white


def as_spectra(variances: np.ndarray) -> np.ndarray:
    """Spectra on the model's grid under which a block's coefficients have these variances."""
    position = np.minimum(abs(np.fft.fftfreq(GRID)) * 2 * SIDE, SIDE - 1)
    weights = np.maximum(1 - abs(position[:, None] - np.arange(SIDE)), 0)
    target = np.log(variances + 1e-20).reshape(-1, SIDE, SIDE)
    knots = target.copy()
    # Each coefficient also gathers its neighbours' power, which flattens a peak: undo that step by step.
    for remaining in reversed(range(_SHARPENING_STEPS + 1)):
        beside = (knots[:, 0, 1] + knots[:, 1, 0]) / 2
        knots[:, 0, 0] = beside + _PEAK_SHARE * (beside - knots[:, 1, 1]).clip(0, 1)
        spectra = np.exp(weights @ knots @ weights.T)
        if remaining:
            knots += (target - np.log(coefficient_variances(spectra, COSINES).swapaxes(1, 2))).clip(-1, 1)
    return spectra
