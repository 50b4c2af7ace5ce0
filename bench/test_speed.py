"""Warm median times through the public call: ``pytest bench``."""

import time

import pytest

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
    rounds = min(max(int(1.5 / (time.perf_counter() - started)), 3), 41)
    benchmark.group, benchmark.extra_info = race, {"name": name, "quality": f"{score:.2f} dB"}
    benchmark.pedantic(runner, (noisy, SIGMA), rounds=rounds)
    assert score > data.psnr(clean, noisy) + 3
