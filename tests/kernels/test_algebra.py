import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import njit
from numpy.testing import assert_allclose

from fastdenoise.engines.algebra import eigh, matmul
from fastdenoise_kernels.algebra import eigen, matrices
from fastdenoise_kernels.simd import LANES, load, splat


@given(st.integers(1, 150), st.integers(0, 70), st.integers(1, 150))
def test_products_agree_with_numpy(rows, inner, columns):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(rows, inner)), rng.normal(size=(inner, columns))
    assert_allclose(matmul(a, b), a @ b, atol=1e-4)


def grams(count, size, rank, decay):
    factors = np.random.default_rng(size).normal(size=(count, size, rank)) * decay ** np.arange(rank)
    return factors @ factors.swapaxes(1, 2)


@given(
    st.integers(1, 70), st.integers(0, 90), st.sampled_from([1, 0.9, 0.1]), st.sampled_from([1e-12, 1, 1e12])
)
def test_eigenpairs_agree_with_lapack(size, rank, decay, scale):
    batch = grams(LANES + 3, size, rank, decay) * scale
    batch[0], batch[1] = np.eye(size) * scale, np.diag(np.arange(size) % 3) * scale
    values, vectors = eigh(batch)
    norms = np.maximum(np.trace(batch, axis1=1, axis2=2), 1e-30)[:, None]
    assert_allclose(values / norms, np.linalg.eigvalsh(batch)[:, ::-1] / norms, atol=3e-6)
    assert_allclose(vectors @ vectors.swapaxes(1, 2) - np.eye(size), 0, atol=3e-5)
    assert_allclose(
        (vectors.swapaxes(1, 2) * values[:, None] @ vectors - batch) / norms[..., None], 0, atol=3e-6
    )


@njit
def _large_values(lanes, floor):
    work = eigen.new_eigen(len(lanes))
    for i in range(len(lanes)):
        for j in range(len(lanes)):
            matrices.put(work.matrix, i, j, load(lanes, (i, j)))
    return work.values[: eigen.decompose(work, splat(floor))]


@pytest.mark.parametrize("floor", [1e9, 20, 2, 0.05])
def test_the_floor_skips_work_and_loses_nothing_above_it(floor):
    batch = grams(LANES, 40, 60, 0.7)
    found = _large_values(np.ascontiguousarray(batch.transpose(1, 2, 0), np.float32), float(floor)).T
    truth = np.linalg.eigvalsh(batch)
    for ours, theirs in zip(found, truth, strict=True):
        assert_allclose(np.sort(ours[ours > floor]), theirs[theirs > floor], rtol=1e-3)
    assert found.shape[1] <= (truth > floor).sum(1).max() + 3
