"""Names that the examples in docstrings and docs take as given."""

import numpy as np
import pytest
import skimage.data
from hypothesis import settings

import fastdenoise as fd

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def _example_names(doctest_namespace, tmp_path_factory):
    clean = skimage.data.camera()[64:192, 192:320]
    noisy = clean + np.random.default_rng(0).normal(0, 25, clean.shape)
    doctest_namespace.update(
        fd=fd, np=np, clean=clean, noisy=noisy, folder=tmp_path_factory.mktemp("examples")
    )
