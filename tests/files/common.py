"""Small pictures, and jobs of one file."""

import numpy as np

import fastdenoise as fd
from tests.images import SIGMA, colour, grey, noisy

RGB = noisy(colour()).clip(0, 255).astype(np.uint8)
GREY = noisy(grey()).clip(0, 255).astype(np.uint8)
STACK = noisy(np.tile(grey(24, 32), (2, 3, 2, 1, 1)) + 100).astype(np.uint16)


def outcome_of(path, sigma=SIGMA, suffix=None, **options):
    target = path.with_name(f"out-{path.stem}{suffix or path.suffix}")
    (outcome,) = fd.denoise_files(path, target, sigma, **options)
    return outcome


def through(path, sigma=SIGMA, suffix=None, **options):
    outcome = outcome_of(path, sigma, suffix, **options)
    assert outcome.error is None, outcome.error
    return outcome.output


def refusal(path, suffix=None, **options):
    (outcome,) = fd.denoise_files(path, path.with_name(f"out{suffix or path.suffix}"), SIGMA, **options)
    assert not outcome.output.exists()
    return outcome.error


def statuses(outcome):
    assert outcome.error is None
    return {array.name: array.status for array in outcome.arrays}
