"""Fixed dictionaries for square patches."""

import numpy as np

from .. import options
from .problem import unit_rows


def _outer_products(atoms: np.ndarray) -> np.ndarray:
    return unit_rows(np.kron(atoms, atoms))[0]


def dct_dictionary(patch_size: int = 8) -> np.ndarray:
    """The overcomplete cosine dictionary of Elad and Aharon: twice the frequencies along each axis.

    Parameters
    ----------
    patch_size : int

    Returns
    -------
    numpy.ndarray of shape (4 * patch_size**2, patch_size**2)
        Unit atoms. The first is constant and the others have zero mean.

    Examples
    --------
    >>> fd.sparse.dct_dictionary(8).shape
    (256, 64)
    """
    side = options.given(patch_size=patch_size)["patch_size"]
    cosines = np.cos(np.pi * np.outer(np.arange(2 * side), np.arange(side)) / (2 * side))
    cosines[1:] -= cosines[1:].mean(1, keepdims=True)
    return _outer_products(cosines)


def wavelet_dictionary(patch_size: int = 8) -> np.ndarray:
    """The overcomplete Haar dictionary: products of wavelets at every scale and shift that fits.

    Parameters
    ----------
    patch_size : int

    Returns
    -------
    numpy.ndarray of shape (n_atoms, patch_size**2)
        Unit atoms. The first is constant and the others have zero mean.

    Examples
    --------
    >>> fd.sparse.wavelet_dictionary(8).shape
    (400, 64)
    """
    side = options.given(patch_size=patch_size)["patch_size"]
    atoms = [np.ones(side)]
    for half in (2**level for level in range((side - 1).bit_length())):
        for middle in range(1, side):
            distance = np.arange(side) - middle + 0.5
            wavelet = np.sign(distance) * (abs(distance) < half)
            # Only coarse wavelets may be cut off by the patch's edge.
            if half > 2 or half <= middle <= side - half:
                atoms.append(wavelet - wavelet.mean())
    return _outer_products(np.array(atoms))
