"""Fit the noise estimator's table on generated pictures: ``python -m scripts.fit_noise FOLDER``.

FOLDER holds clean colour photographs; the table was fitted on Kodak24. Each value is moved in turn while that raises
the mean score and adds no harm, and the table is rewritten. A pass takes about an hour on two cores.
"""

import argparse
import collections
from pathlib import Path

import numpy as np

import fastdenoise as fd
from fastdenoise.noise.estimation import fitted

from .noise_cases import Case, cases
from .tables import Table, fit, scorer

_CLEAN_ENOUGH = 37.0  # dB from the truth: clean photographs have a little noise of their own
_LEAST_ERROR = 1e-5  # squared; keeps the PSNR of an unchanged picture finite
_HARM = 1.0  # a result that is worse than its input counts this many times more
_LEAST_GAIN = 0.003  # dB; a smaller one may be chance
_HARMLESS = 0.1  # dB, summed over all cases
_STEP = 1.2
_USED_AFTER_ESTIMATING = ("margin_power", "white_share", "colour_margin")


def _score(case: Case, model: fd.NoiseModel) -> float:
    """The gain in dB; for a clean picture, 0 unless it changed much."""
    result = fd.denoise(case.image, noise=model, dtype="f4")
    errors = (np.mean((image - case.truth.astype(float))[case.scored] ** 2) for image in (result, case.image))
    after, before = (10 * np.log10(255**2 / max(error, _LEAST_ERROR)) for error in errors)
    gain = after - before
    if case.kind.startswith("clean") and gain < 0:
        gain = min(after - min(before, _CLEAN_ENOUGH), 0)
    return float(gain + _HARM * min(gain, 0))


def _is_better(tried: np.ndarray, best: np.ndarray) -> bool:
    """No gain makes up for more harm."""
    added_harm = best.clip(max=0).sum() - tried.clip(max=0).sum()
    return bool(tried.mean() > best.mean() + _LEAST_GAIN and added_harm < _HARMLESS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--names", nargs="+", choices=fitted.FITTED, help="default: all but the held ones")
    arguments = parser.parse_args()
    table, pictures = Table(fitted), [*cases(arguments.folder)]
    known: dict[tuple[object, ...], float] = {}

    def score(number: int) -> float:
        """A model that a change leaves alone is not run again."""
        model = fd.estimate_noise(pictures[number].image)
        key = (
            number,
            hash(model),
            *(fitted.FITTED[name] for name in _USED_AFTER_ESTIMATING if model.margins),
        )
        if key not in known:
            known[key] = _score(pictures[number], model)
        return known[key]

    keys = [
        (name,) for name in arguments.names or [name for name in fitted.FITTED if name not in fitted.HELD]
    ]
    best = fit(table, keys, scorer(table, score, len(pictures)), _is_better, _STEP)
    by_kind = collections.defaultdict(list)
    for case, gain in zip(pictures, best, strict=True):
        by_kind[case.kind].append(gain)
    for kind, gains in by_kind.items():
        print(f"{kind:20} mean {np.mean(gains):6.2f}, least {min(gains):6.2f}")


if __name__ == "__main__":
    main()
