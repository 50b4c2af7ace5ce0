"""Bayes least squares estimates of a band's coefficients under a Gaussian scale mixture."""

from typing import NamedTuple

import numpy as np

from ..policy import Queue, claim, kernel
from ..signatures import Float32_1D, Float32_2D, Int64_1D, Writable
from ..simd import LANES, exp2, floats, load, maximum, splat, store

VALUES_PER_TILE = 1 << 13


class Model(NamedTuple):
    """A model of ``n`` coefficients: a neighbourhood in the band, centre first, and then the parent.

    It uses coordinates in which the noise is white and the signal's covariance is diagonal.
    """

    rotation: Float32_2D  # (n, n): from the coefficients to those coordinates
    offsets: Int64_1D  # (n - 1,): flat offsets of the neighbourhood
    biases: Float32_1D  # (scales,): log2 of each scale's prior and normalisation
    precisions: Float32_2D  # (scales, n): the log2 likelihood lost per unit of each squared coordinate
    filters: Float32_2D  # (scales, n): each coordinate's weight in the centre's Wiener estimate


@kernel
def estimate(
    queue: Queue, band: Float32_1D, parent: Float32_1D, model: Model, margin: int, out: Writable[Float32_1D]
) -> None:
    """Write the posterior mean of each coefficient of ``band`` to ``out``. ``parent`` is the next coarser band.

    All three are ``(positions,)``. At both ends, ``margin`` positions, a multiple of ``LANES``, are skipped. A
    tile is ``VALUES_PER_TILE`` positions.
    """
    size, scales = len(model.rotation), len(model.biases)
    near, rotated, scores = floats(size, LANES), floats(size, LANES), floats(2, scales, LANES)
    for tile in claim(queue):
        for at in range(
            max(tile * VALUES_PER_TILE, margin),
            min((tile + 1) * VALUES_PER_TILE, len(band) - margin - LANES),
            LANES,
        ):
            for i in range(size):
                store(near, i, load(band, at + model.offsets[i]) if i < size - 1 else load(parent, at))
            for i in range(size):
                value = splat(0.0)
                for j in range(size):
                    value += load(near, j) * model.rotation[i, j]
                store(rotated, i, value)
            best = splat(-np.inf)
            for scale in range(scales):
                score, centre = splat(model.biases[scale]), splat(0.0)
                for i in range(size):
                    value = load(rotated, i)
                    score = score - value * value * model.precisions[scale, i]
                    centre = centre + value * model.filters[scale, i]
                store(scores, (0, scale), score)
                store(scores, (1, scale), centre)
                best = maximum(best, score)
            weighted = weights = splat(0.0)
            for scale in range(scales):
                weight = exp2(load(scores, (0, scale)) - best)
                weighted, weights = weighted + weight * load(scores, (1, scale)), weights + weight
            store(out, at, weighted / weights)
