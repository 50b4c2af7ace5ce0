"""Greedy coding by trying every atom."""

import numpy as np


def omp(signal, atoms, most, enough):
    chosen, code = [], np.zeros(len(atoms))

    def fit(support):
        values = np.linalg.lstsq(atoms[support].T, signal)[0]
        return ((signal - values @ atoms[support]) ** 2).sum(), values

    while len(chosen) < most and ((signal - code @ atoms) ** 2).sum() > enough:
        chosen.append(min(set(range(len(atoms))) - set(chosen), key=lambda atom: fit([*chosen, atom])[0]))
        code[chosen] = fit(chosen)[1]
    return code
