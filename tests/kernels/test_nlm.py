import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.ndimage import uniform_filter

from fastdenoise.engines.nlm import Weights
from tests.images import grey, noisy
from tests.reference.patches import PAD, pad


def reference(planes, weights):
    padded, radius, side = pad(planes), weights.search_radius, weights.patch_size
    sums, total = weights.own_weight * padded, weights.own_weight
    for down, right in np.mgrid[-radius : radius + 1, -radius : radius + 1].reshape(2, -1).T:
        if 0 < down**2 + right**2 <= radius * (radius + 1):
            other = np.roll(padded, (down, right), (1, 2))
            distance = uniform_filter(((padded - other)[: weights.guide_channels] ** 2).mean(0), side)
            weight = np.exp(-np.maximum(distance - weights.noise_distance, 0) / weights.bandwidth)
            weight = uniform_filter(weight, side, origin=side % 2 - 1)
            weight *= np.exp(-(down**2 + right**2) / (2 * weights.spatial_sigma**2))
            sums, total = sums + weight * other, total + weight
    return (sums / total)[:, PAD:-PAD, PAD:-PAD]


@given(st.integers(1, 16), st.integers(1, 4), st.integers(1, 2), st.integers(1, 60), st.integers(1, 150))
@example(1, 3, 2, 55, 141)
def test_window_means_agree_with_the_reference(side, radius, guide_channels, height, width):
    planes = noisy(np.stack([grey(height, width)] * 2) / 20, 1)
    weights = Weights(
        side, radius, guide_channels, bandwidth=0.9, noise_distance=1.5, spatial_sigma=3, own_weight=0.6
    )
    np.testing.assert_allclose(weights.average(planes), reference(planes, weights), atol=2e-3)
