"""Fit a method's table again: ``python -m scripts.tune METHOD FOLDER``.

FOLDER holds clean colour photographs; the tables were fitted on Kodak24. Each value is moved in turn while that raises
the mean PSNR of noisy crops, grey and colour, and the method's source is rewritten. METHOD may also be ``denoise``.
"""

import argparse
import functools
import inspect
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image

import fastdenoise as fd
from fastdenoise.cli.parser import option_value

from .tables import Key, Table, Values, fit, scorer

_SIDE = 256
_SIGMAS = (5, 10, 15, 25, 25, 35, 50, 75)
_COLOUR_EVERY = 5  # crops
_IMPULSES = 0.03  # of the pixels, for the method that removes them
_STEP, _LEAST_GAIN = 1.1, 0.0005  # in dB


def _cases(folder: Path, crops: int, impulses: bool) -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
    """Clean and noisy crops, and their sigma."""
    rng, paths = np.random.default_rng(0), itertools.cycle(sorted(folder.iterdir()))
    for number in range(crops):
        photo = Image.open(path := next(paths)).convert("L" if number % _COLOUR_EVERY else "RGB")
        if min(photo.size) < _SIDE:
            raise ValueError(f"{path} is smaller than a crop of {_SIDE}x{_SIDE} pixels")
        left, top = (rng.integers(side - _SIDE + 1) for side in photo.size)
        clean = np.asarray(photo, np.float32)[top : top + _SIDE, left : left + _SIDE]
        noisy = clean + (sigma := rng.choice(_SIGMAS)) * rng.standard_normal(clean.shape, np.float32)
        if impulses:
            noisy = np.where(rng.random(clean.shape) < _IMPULSES, rng.uniform(0, 255, clean.shape), noisy)
        yield clean, noisy, float(sigma)


def _simpler(values: Values, name: str) -> Iterator[tuple[str, Values]]:
    """Versions of an entry with fewer numbers: the same along one of its axes, or none at all."""
    keys = [key for key in values if key[0] == name]
    for axis in range(1, len(keys[0])):

        def mean(key: Key, axis: int = axis) -> float:
            alike = (one for one in keys if one[:axis] + one[axis + 1 :] == key[:axis] + key[axis + 1 :])
            return float(np.mean([values[one] for one in alike]))

        yield f"the same along axis {axis}", {key: mean(key) for key in keys}
    for neutral in (1e-6, 1.0):
        yield f"all {neutral:.0f}", dict.fromkeys(keys, neutral)


def report_worth(table: Table, scores: Callable[[Values], np.ndarray]) -> None:
    """What each entry buys over simpler versions of it."""
    full = scores(table.values).mean()
    for name in dict.fromkeys(key[0] for key in table.values):
        losses = (
            f"{text} {full - scores(table.values | part).mean():.3f}"
            for text, part in _simpler(table.values, name)
        )
        print(f"{name}, dB lost if: {'; '.join(losses)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("method", choices=[*fd.METHODS, "denoise"], metavar="METHOD")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--crops", type=int, default=72, help="default: 72")
    parser.add_argument("--option", action="append", default=[], metavar="NAME=VALUE", help="for the method")
    parser.add_argument("--worth", action="store_true", help="change nothing, and print what each entry buys")
    arguments = parser.parse_args()
    function = getattr(fd, arguments.method)
    if not hasattr(module := inspect.getmodule(function), "FITTED"):
        parser.error(f"{arguments.method} has no fitted values")
    options = {name: option_value(value) for name, value in (text.split("=", 1) for text in arguments.option)}
    method, table = functools.partial(function, threads=1, **options), Table(module)
    cases = [*_cases(arguments.folder, arguments.crops, function is fd.robust_pca)]

    def score(number: int) -> float:
        clean, noisy, sigma = cases[number]
        return fd.psnr(clean, method(noisy, sigma).clip(0, 255), data_range=255)

    score(0)  # compiles the kernels once, for all workers
    scores = scorer(table, score, len(cases))
    if arguments.worth:
        report_worth(table, scores)
    else:
        fit(
            table,
            [*table.values],
            scores,
            lambda tried, best: tried.mean() > best.mean() + _LEAST_GAIN,
            _STEP,
        )


if __name__ == "__main__":
    main()
