"""Warm median times through the public call: ``pytest bench``."""

import os
import time

import numpy as np
import pytest

import fastdenoise as fd

from . import data
from .cases import RACES

SIGMA = 25


@pytest.mark.parametrize(("race", "name"), [(race, name) for race in RACES for name in RACES[race].runners])
def test_denoiser(benchmark, race, name):
    clean = data.images("McMaster")[0] if RACES[race].colour else data.scene(512)
    noisy, runner = data.add_noise(clean, SIGMA), RACES[race].runners[name]
    try:
        runner(noisy[:96, :96].copy(), SIGMA)
    except ImportError as error:
        pytest.skip(str(error))
    started = time.perf_counter()
    score = data.psnr(clean, runner(noisy, SIGMA))
    rounds = min(max(int(1.0 / (time.perf_counter() - started)), 1), 41)
    benchmark.group, benchmark.extra_info = race, {"name": name, "quality": f"{score:.2f} dB"}
    # A peer's idle threads may spin for a moment after it returns.
    benchmark.pedantic(runner, (noisy, SIGMA), rounds=rounds, warmup_rounds=rounds // 2)
    assert score > data.psnr(clean, noisy) + 3


@pytest.mark.parametrize("name", ["peer SPAMS", "sparse.omp"])
@pytest.mark.parametrize(
    "stop", [{"n_nonzero": 8}, {"max_error": 64 * (1.15 * SIGMA) ** 2}], ids=["atoms", "error"]
)
def test_omp(benchmark, name, stop):
    noisy = data.add_noise(data.scene(512), SIGMA)
    patches = np.lib.stride_tricks.sliding_window_view(noisy, (8, 8)).reshape(-1, 64)
    patches, atoms = patches - patches.mean(1, keepdims=True), fd.sparse.dct_dictionary().astype(np.float32)

    def spams():
        limit = (
            {"L": stop["n_nonzero"], "eps": 1e-6}
            if "n_nonzero" in stop
            else {"L": 64, "eps": stop["max_error"]}
        )
        return pytest.importorskip("spams").omp(patches.T, atoms.T, numThreads=os.cpu_count(), **limit).T

    solve = spams if name.startswith("peer") else lambda: fd.sparse.omp(patches, atoms, **stop)
    residual = np.mean((patches - solve() @ atoms) ** 2)
    benchmark.group, benchmark.extra_info = (
        f"omp by {min(stop)}",
        {"name": name, "quality": f"MSE {residual:.1f}"},
    )
    benchmark.pedantic(solve, rounds=7)
    assert residual < np.mean(patches**2)
