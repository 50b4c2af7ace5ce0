"""Sparse coding and dictionary learning, for signals of any kind. Signals and atoms are rows."""

from .convex import basis_pursuit, irls, iterative_thresholding
from .dictionaries import dct_dictionary, wavelet_dictionary
from .greedy import matching_pursuit, omp
from .learning import learn_dictionary
from .robust import robust_pca

__all__ = [
    "basis_pursuit",
    "dct_dictionary",
    "irls",
    "iterative_thresholding",
    "learn_dictionary",
    "matching_pursuit",
    "omp",
    "robust_pca",
    "wavelet_dictionary",
]
