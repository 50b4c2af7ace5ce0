import functools

import pytest

import fastdenoise as fd
from fastdenoise.presets import QUALITIES

DENOISERS = fd.METHODS | {name: functools.partial(fd.denoise, quality=name) for name in QUALITIES}

BOOSTED = {name: functools.partial(booster, denoiser=fd.nlm) for name, booster in fd.BOOSTERS.items()}


@pytest.fixture(params=DENOISERS)
def method(request):
    """Methods and presets, which plan each frame on its own."""
    return DENOISERS[request.param]


@pytest.fixture(params=DENOISERS | BOOSTED)
def denoiser(request):
    """Everything that keeps the contract."""
    return (DENOISERS | BOOSTED)[request.param]
