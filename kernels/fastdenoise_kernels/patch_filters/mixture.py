"""EPLL's patch filter: choose the most likely component of a Gaussian mixture, and apply its Wiener filter."""

from typing import NamedTuple

import numpy as np

from ..aggregation.patches import (
    PatchBuffer,
    add_mean,
    aggregate,
    gather,
    new_cursor,
    remove_mean,
    select_members,
)
from ..algebra.product import VECTORS, WIDTH, add_multiple, dot, product
from ..layout import Groups, Sums, Tiles
from ..policy import Queue, claim, kernel, routine
from ..signatures import Float32_1D, Float32_2D, Float32_3D, Int32_2D, Int64_1D, Writable
from ..simd import LANES, flattened, floats, load, select, splat, store


class Mixture(NamedTuple):
    """Zero-mean Gaussians, for patches with white noise of unit variance.

    For a patch's coefficients ``c`` on a component's axes, twice the log-likelihood is
    ``bias + sum(gain * c**2)``, up to a term that all components share.
    """

    axes: Float32_3D  # (components, pixels, pixels padded to whole vectors), strongest first
    gains: Float32_2D  # (components, pixels): each axis's Wiener gain, variance / (variance + 1)
    biases: Float32_1D  # (components,): 2 log(weight) - sum(log(variance + 1))
    ranks: Int64_1D  # (components,): how many leading axes are used


@routine
def _most_likely(patches: np.ndarray, mixture: Mixture, coefficients: np.ndarray, best: np.ndarray) -> None:
    """For ``(pixels, WIDTH)`` patches, set ``best[0]`` to the top score and ``best[1]`` to its component."""
    for at in range(0, WIDTH, LANES):
        store(best, (0, at), -np.inf)
    for component in range(len(mixture.ranks)):
        rank = mixture.ranks[component]
        product(mixture.axes[component, :rank], patches, coefficients)
        for at in range(0, WIDTH, LANES):
            score = splat(mixture.biases[component])
            for axis in range(rank):
                value = load(coefficients, (axis, at))
                score += value * mixture.gains[component, axis] * value
            better = score > load(best, (0, at))
            store(best, (0, at), select(better, score, load(best, (0, at))))
            store(best, (1, at), select(better, component, load(best, (1, at))))


@kernel
def classify(queue: Queue, blocks: Float32_3D, mixture: Mixture, labels: Writable[Int32_2D]) -> None:
    """Set ``labels``, ``(blocks, WIDTH)``, to the most likely components of ``(blocks, pixels, WIDTH)`` patches."""
    coefficients, best = floats(blocks.shape[1], WIDTH), floats(2, WIDTH)
    for block in claim(queue):
        _most_likely(blocks[block], mixture, coefficients, best)
        for i in range(WIDTH):
            labels[block, i] = best[1, i]


@kernel
def filter_patches(
    queue: Queue, tiles: Tiles, groups: Groups, prior: tuple[Float32_2D, Mixture], sums: Sums
) -> None:
    """Add the estimate of every reference patch to ``sums``.

    ``prior`` holds the plane to filter, ``(1, positions)`` with unit noise, and the mixture.
    """
    (plane, mixture), cursor, pixels = prior, new_cursor(groups.grid), groups.grid.patch**2
    patches, coefficients, best = floats(pixels, WIDTH), floats(pixels, WIDTH), floats(2, WIDTH)
    flat, means, rows = flattened(patches), floats(VECTORS, LANES), floats(2, mixture.axes.shape[2])
    for tile in claim(queue):
        end = tiles[tile, 0] + tiles[tile, 1]
        for top in range(tiles[tile, 0], end, VECTORS):
            parts = min(VECTORS, end - top)
            for part in range(parts):
                select_members(cursor, groups, top + part, tiles[tile, 2], 0)
                gather(plane, cursor, PatchBuffer(flat, part * LANES, WIDTH))
                store(means, part, remove_mean(PatchBuffer(flat, part * LANES, WIDTH), pixels))
            _most_likely(patches, mixture, coefficients, best)
            for patch in range(parts * LANES):
                component = np.int64(best[1, patch])
                axes = mixture.axes[component]
                for i in range(pixels):
                    rows[0, i], rows[1, i] = patches[i, patch], 0
                for axis in range(mixture.ranks[component]):
                    coefficient = dot(rows, 0, axes, axis) * mixture.gains[component, axis]
                    add_multiple(rows, 1, axes, axis, coefficient)
                for i in range(pixels):
                    patches[i, patch] = rows[1, i]
            for part in range(parts):
                select_members(cursor, groups, top + part, tiles[tile, 2], 0)
                add_mean(PatchBuffer(flat, part * LANES, WIDTH), pixels, load(means, part))
                aggregate(sums, cursor, PatchBuffer(flat, part * LANES, WIDTH), splat(1.0))
