"""Patches under a mixture of zero-mean Gaussians: the most likely component, and its Wiener filter."""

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
from ..layout import Groups, Sums
from ..policy import Queue, claim, kernel, routine
from ..signatures import Float32_1D, Float32_2D, Float32_3D, Int32_2D, Int64_1D, Int64_2D, Writable
from ..simd import LANES, flattened, floats, load, select, splat, store


class Mixture(NamedTuple):
    """With coefficients ``c`` on a component's first ``rank`` axes and white noise of unit variance, twice the
    log-likelihood is ``bias + sum(gain * c**2)``, up to a term that all components share."""

    axes: Float32_3D  # (components, pixels, pixels padded to whole vectors), strongest first
    gains: Float32_2D  # (components, pixels): variance / (variance + 1)
    biases: Float32_1D  # (components,)
    ranks: Int64_1D  # (components,)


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
    """Label ``(blocks, pixels, WIDTH)`` patches with their most likely components."""
    coefficients, best = floats(blocks.shape[1], WIDTH), floats(2, WIDTH)
    for block in claim(queue):
        _most_likely(blocks[block], mixture, coefficients, best)
        for i in range(WIDTH):
            labels[block, i] = best[1, i]


@kernel
def filter_patches(
    queue: Queue, tiles: Int64_2D, groups: Groups, prior: tuple[Float32_2D, Mixture], sums: Sums
) -> None:
    """Add to ``sums`` the estimate of every reference patch of one plane with unit noise."""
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
                    add_multiple(
                        rows, 1, axes, axis, dot(rows, 0, axes, axis) * mixture.gains[component, axis]
                    )
                for i in range(pixels):
                    patches[i, patch] = rows[1, i]
            for part in range(parts):
                select_members(cursor, groups, top + part, tiles[tile, 2], 0)
                add_mean(PatchBuffer(flat, part * LANES, WIDTH), pixels, load(means, part))
                aggregate(sums, cursor, PatchBuffer(flat, part * LANES, WIDTH), splat(1.0))
