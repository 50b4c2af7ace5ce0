import numpy as np
import pytest

import fastdenoise as fd
from fastdenoise.engines.groups import Search
from fastdenoise.methods.dictionary import ksvd
from fastdenoise.sparse.greedy import pack_dictionary
from tests.images import SIGMA, grey, noisy, rmse
from tests.reference import patches
from tests.reference.sparse import omp


@pytest.mark.parametrize(("side", "step", "rounds"), [(4, 1, 1), (9, 4, 1), (5, 2, 2)])
def test_coding_agrees_with_the_reference(side, step, rounds):
    plane, search = noisy(grey(13, 21) / 10, 1), Search(side, step)
    atoms = np.random.default_rng(0).normal(size=(30, side**2))
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    corners = [(y, x) for y in patches.starts(13, search) for x in patches.starts(21, search)]
    image, estimates = np.zeros_like(plane), dict.fromkeys(corners, 0)
    for _ in range(rounds):
        for corner in corners:
            signal = patches.patch(patches.pad(plane + image), corner, side) - estimates[corner]
            code = omp(
                (signal - signal.mean()).ravel(), atoms, min(30, side**2 // 2), ksvd.error_bound(side**2)
            )
            residual = signal - signal.mean() - (code @ atoms).reshape(side, side)
            estimates[corner] = signal - residual * min(
                1, ksvd.error_bound(side**2) ** 0.5 / np.linalg.norm(residual)
            )
        image = 0.1 * plane + 0.9 * patches.aggregate(plane.shape, [(*item, 1) for item in estimates.items()])
    assert rmse(ksvd._denoise_plane(plane, search, pack_dictionary(atoms), 0.1, rounds), image) < 5e-3


def test_learning_beats_fixed_dictionaries_on_a_texture():
    clean = np.tile(np.random.default_rng(1).uniform(0, 255, (3, 4)), (30, 24))
    errors = {name: rmse(fd.ksvd(noisy(clean), SIGMA, dictionary=name), clean) for name in ksvd._NAMED}
    assert errors.pop("adaptive") < 0.9 * min(errors.values())


def test_own_atoms_at_any_scale():
    image = noisy(grey())
    own = fd.ksvd(image, SIGMA, dictionary=7 * fd.sparse.dct_dictionary(6))
    assert rmse(own, fd.ksvd(image, SIGMA, dictionary="dct", patch_size=6)) < 0.1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"dictionary": np.ones((9, 50))}, "square patch"),
        ({"dictionary": "trained", "patch_size": 6}, "patch_size"),
        ({"dictionary": "dct", "iterations": 3}, "iterations"),
    ],
)
def test_options_without_effect_are_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        fd.ksvd(grey(), SIGMA, **options)
