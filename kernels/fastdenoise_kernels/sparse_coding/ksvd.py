"""K-SVD: the dictionary update, and the coding of every patch of an image."""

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
from ..algebra.product import add_multiple, dot, product
from ..layout import Groups, Sums, Tiles, tile_rows
from ..policy import Queue, claim, kernel, routine
from ..signatures import Float32_1D, Float32_2D, Int64_1D, Writable
from ..simd import LANES, accumulate, floats, load, select, splat, store, total
from .omp import Dictionary, StopRule, Workspace, new_workspace, pursue


class AtomUses(NamedTuple):
    """Sparse codes by atom, as in a compressed sparse column matrix."""

    starts: Int64_1D  # (atoms + 1,): where each atom's uses start in the next two
    signals: Int64_1D  # (uses,): the index of the signal
    values: Writable[Float32_1D]  # (uses,): its coefficient


@kernel
def update_atoms(
    queue: Queue, residuals: Writable[Float32_2D], atoms: Writable[Float32_2D], uses_by_atom: AtomUses
) -> None:
    """Refit each atom and its coefficients in turn, by one power iteration towards the best rank-one fit.

    ``residuals``, ``(signals, dimension)``, holds the signals on entry. ``atoms`` is ``(atoms, dimension)``, and
    the dimension is padded to a multiple of ``LANES``. Each atom depends on the earlier ones, so there is one
    tile.
    """
    fresh = floats(1, atoms.shape[1])
    for _ in claim(queue):
        for atom in range(len(atoms)):
            for use in range(uses_by_atom.starts[atom], uses_by_atom.starts[atom + 1]):
                add_multiple(residuals, uses_by_atom.signals[use], atoms, atom, -uses_by_atom.values[use])
        for atom in range(len(atoms)):
            uses = range(uses_by_atom.starts[atom], uses_by_atom.starts[atom + 1])
            fresh[:] = 0
            for use in uses:
                add_multiple(residuals, uses_by_atom.signals[use], atoms, atom, uses_by_atom.values[use])
                add_multiple(fresh, 0, residuals, uses_by_atom.signals[use], uses_by_atom.values[use])
            norm = np.sqrt(dot(fresh, 0, fresh, 0))
            for i in range(atoms.shape[1] if norm > 0 else 0):
                atoms[atom, i] = fresh[0, i] / norm
            for use in uses:
                uses_by_atom.values[use] = dot(residuals, uses_by_atom.signals[use], atoms, atom)
                add_multiple(residuals, uses_by_atom.signals[use], atoms, atom, -uses_by_atom.values[use])


class Coding(NamedTuple):
    # (rounds, positions). Plain coding has one round, of the noisy plane y. For patch disagreement, later planes
    # are y + x, where x is an earlier round's result. Each round codes a patch less its previous estimate, which
    # gives y less the patch's disagreement with x.
    planes: Float32_2D
    dictionary: Dictionary
    stop: StopRule


@routine
def _approximate(
    patches: np.ndarray, coding: Coding, work: Workspace, rows: np.ndarray, correlations: np.ndarray
) -> None:
    """Replace ``LANES`` gathered patches of zero mean with their sparse approximations."""
    dictionary, pixels, squares = coding.dictionary, len(coding.dictionary.transposed), splat(0.0)
    for i in range(pixels):
        squares += load(patches, i * LANES) * load(patches, i * LANES)
    energies, waiting = rows[LANES], 0
    store(energies, 0, squares)
    for lane in range(LANES):
        if energies[lane] > np.float32(coding.stop.error):
            for i in range(pixels):
                rows[waiting, i] = patches[i * LANES + lane]
            waiting += 1
    product(rows[:waiting], dictionary.transposed, correlations)
    for i in range(pixels):
        store(patches, i * LANES, select(squares > coding.stop.error, load(patches, i * LANES), 0.0))
    row = 0
    for lane in range(LANES):
        if energies[lane] > np.float32(coding.stop.error):
            count = pursue(correlations, row, energies[lane], dictionary.gram, coding.stop, work)
            squares = splat(0.0)
            for at in range(0, pixels, LANES):
                residual = load(rows, (row, at))
                for i in range(count):
                    residual -= load(dictionary.atoms, (work.chosen[i], at)) * work.values[0, i]
                store(rows, (row, at), residual)
                squares += residual * residual
            # If the atom limit came first, the residual holds detail too, so remove only as much as noise
            # explains.
            share = np.float32(min(1.0, np.sqrt(coding.stop.error / total(squares))))
            for i in range(pixels):
                patches[i * LANES + lane] -= share * rows[row, i]
            row += 1


@kernel
def code_patches(queue: Queue, tiles: Tiles, groups: Groups, coding: Coding, sums: Sums) -> None:
    """Add the sparse approximation of every reference patch of one plane to ``sums``."""
    cursor, pixels = new_cursor(groups.grid), groups.grid.patch**2
    work = new_workspace(coding.dictionary, coding.stop, 1)
    patches, previous = PatchBuffer(floats(pixels * LANES), 0, LANES), floats(pixels * LANES)
    rows = floats(LANES + 1, coding.dictionary.atoms.shape[1])
    correlations = floats(LANES, len(coding.dictionary.gram))
    for tile in claim(queue):
        for row in tile_rows(tiles, tile):
            select_members(cursor, groups, row, tiles[tile, 2], 0)
            for iteration in range(len(coding.planes)):
                for at in range(0, len(previous) if iteration else 0, LANES):
                    store(previous, at, load(patches.values, at))
                gather(coding.planes[iteration : iteration + 1], cursor, patches)
                for at in range(0, len(previous) if iteration else 0, LANES):
                    accumulate(patches.values, at, -load(previous, at))
                mean = remove_mean(patches, pixels)
                _approximate(patches.values, coding, work, rows, correlations)
                add_mean(patches, pixels, mean)
            aggregate(sums, cursor, patches, splat(1.0))
