"""Batch orthogonal matching pursuit (OMP), with atoms across the lanes. Signals may be in any units.

Each step takes the atom that most lowers the residual after refitting (the order-recursive rule). The residual
itself is never formed: its correlations with the atoms are updated from the Gram matrix.
"""

from typing import Any, NamedTuple

import numpy as np

from ..algebra.product import add_multiple, product
from ..policy import Queue, allocator, claim, inline, kernel, routine
from ..signatures import Float32_2D, Int32_1D, Int32_2D, Writable
from ..simd import LANES, floats, key_max, load, make_key, peak_index, select, splat, store, total

SIGNALS_PER_TILE = 256
BATCH = 32
_LEAST_NORM = 1e-5  # squared: an atom this near the span of the chosen ones would add only rounding error
_LEAST_GAIN = 1e-10  # of the signal's energy


class Dictionary(NamedTuple):
    """Atoms of unit norm, followed by zero atoms that pad their count to a multiple of ``product.WIDTH``."""

    atoms: Float32_2D  # (count, dimension padded to a multiple of LANES)
    transposed: Float32_2D  # (dimension, count)
    gram: Float32_2D  # (count, count): the atoms' inner products


class StopRule(NamedTuple):
    atoms: int  # the most that a signal may take
    error: float  # the squared norm of the residual that is small enough


class Workspace(NamedTuple):
    basis: np.ndarray  # (most atoms, count): each atom's components along the orthonormalised chosen atoms
    norms: np.ndarray  # (count,): each atom's squared norm outside their span
    chosen: np.ndarray  # int64 (most atoms,): the indices of the chosen atoms
    values: np.ndarray  # (signals, most atoms): their coefficients


@allocator
def new_workspace(dictionary: Dictionary, stop: StopRule, signals: int) -> Workspace:
    """Scratch for coding this many signals together."""
    count = len(dictionary.gram)
    return Workspace(
        floats(stop.atoms, count), floats(count), np.empty(stop.atoms, np.int64), floats(signals, stop.atoms)
    )


@inline
def _best_atom(correlations: np.ndarray, rows: range, norms: np.ndarray) -> int:
    index_mask, best = LANES - 1, splat(0.0)
    while index_mask < len(norms) - 1:
        index_mask = 2 * index_mask + 1
    for at in range(0, len(norms), LANES):
        first, norm = load(correlations, (rows.start, at)), load(norms, at)
        squares = first * first
        for row in range(rows.start + 1, rows.stop):
            squares += load(correlations, (row, at)) * load(correlations, (row, at))
        best = key_max(best, make_key(select(norm > _LEAST_NORM, squares / norm, 0.0), at, index_mask))
    return peak_index(best, index_mask)


@routine
def pursue(
    correlations: np.ndarray, first: int, energy: Any, gram: np.ndarray, stop: StopRule, work: Workspace
) -> int:
    """Code ``len(work.values)`` signals with one set of atoms. Returns how many atoms ``work`` then holds.

    The signals' inner products with the atoms are the rows of ``correlations`` from ``first`` on, which are
    overwritten. ``energy`` is the sum of their squared norms.
    """
    basis, norms, chosen, values = work
    for at in range(0, len(norms), LANES):
        store(norms, at, 1.0)
    error, count, signals = energy, 0, len(values)
    while count < stop.atoms and error > stop.error:
        atom = np.uintp(_best_atom(correlations, range(first, first + signals), norms))
        scale, gain = np.float32(1) / np.sqrt(norms[atom]), np.float32(0)
        for signal in range(signals):
            values[signal, count] = correlations[np.uintp(first + signal), atom] * scale
            gain += values[signal, count] ** 2
        if not (norms[atom] > _LEAST_NORM and gain > _LEAST_GAIN * energy):
            break
        for at in range(0, len(norms), 2 * LANES):
            left, right = load(gram, (atom, at)), load(gram, (atom, at + LANES))
            for earlier in range(count):
                left -= load(basis, (earlier, at)) * basis[earlier, atom]
                right -= load(basis, (earlier, at + LANES)) * basis[earlier, atom]
            for start, component in ((at, left * scale), (at + LANES, right * scale)):
                store(basis, (count, start), component)
                store(norms, start, load(norms, start) - component * component)
        for signal in range(signals):
            add_multiple(correlations, first + signal, basis, count, -values[signal, count])
        chosen[count], norms[atom] = atom, 0
        error -= gain
        count += 1
    for signal in range(signals):  # back-substitute, from the orthonormal basis to the atoms
        for i in range(count - 1, -1, -1):
            value = values[signal, i]
            for later in range(i + 1, count):
                value -= basis[i, np.uintp(chosen[later])] * values[signal, later]
            values[signal, i] = value / basis[i, np.uintp(chosen[i])]
    return count


class Codes(NamedTuple):
    counts: Writable[Int32_1D]  # (signals,): how many atoms each took
    atoms: Writable[Int32_2D]  # (tiles, SIGNALS_PER_TILE * most atoms): a tile's atom indices, end to end
    values: Writable[Float32_2D]  # likewise: their coefficients


@kernel
def code_signals(
    queue: Queue, signals: Float32_2D, dictionary: Dictionary, stop: StopRule, codes: Codes
) -> None:
    """Fill ``codes`` for ``(signals, dimension)`` signals. A tile is ``SIGNALS_PER_TILE`` of them."""
    work, dimension = new_workspace(dictionary, stop, 1), signals.shape[1]
    batch, correlations = floats(BATCH, dictionary.atoms.shape[1]), floats(BATCH, len(dictionary.gram))
    energies, owners = floats(BATCH), np.empty(BATCH, np.int64)
    for tile in claim(queue):
        waiting, used, end = 0, 0, min((tile + 1) * SIGNALS_PER_TILE, len(signals))
        for signal in range(tile * SIGNALS_PER_TILE, end):
            squares = splat(0.0)
            for at in range(0, dimension - LANES + 1, LANES):
                value = load(signals, (signal, at))
                store(batch, (waiting, at), value)
                squares += value * value
            energy = total(squares)
            for at in range(dimension // LANES * LANES, dimension):
                batch[waiting, at] = signals[signal, at]
                energy += signals[signal, at] ** 2
            codes.counts[signal], energies[waiting], owners[waiting] = 0, energy, signal
            waiting += energy > stop.error  # the others need no atom, and no correlations either
            if waiting == BATCH or signal == end - 1:
                product(batch[:waiting], dictionary.transposed, correlations)
                for row in range(waiting):
                    count = pursue(correlations, row, energies[row], dictionary.gram, stop, work)
                    codes.counts[owners[row]] = count
                    for i in range(count):
                        codes.atoms[tile, used + i] = work.chosen[i]
                        codes.values[tile, used + i] = work.values[0, i]
                    used += count
                waiting = 0
