import functools

import pytest

import fastdenoise as fd
from fastdenoise.presets import QUALITIES

DENOISERS = fd.METHODS | {name: functools.partial(fd.denoise, quality=name) for name in QUALITIES}


@pytest.fixture(params=DENOISERS)
def denoiser(request):
    """Everything that keeps the contract."""
    return DENOISERS[request.param]
