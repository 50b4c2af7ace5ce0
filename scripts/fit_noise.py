"""Fit the noise estimator's table on generated pictures: ``python -m scripts.fit_noise FOLDER``.

FOLDER holds clean colour photographs; the table was fitted on Kodak24. Each value is moved in turn while that
raises the mean score and adds no harm. The table is rewritten after each. A pass takes half an hour on two cores.
"""

import argparse
import collections
import multiprocessing
import re
from pathlib import Path

import numpy as np

import fastdenoise as fd
import fastdenoise_kernels as kernels
from fastdenoise.noise.estimation import fitted

from .noise_cases import Case, cases

_CLEAN_ENOUGH = 37.0  # dB from the truth: clean photographs have a little noise of their own
_LEAST_ERROR = 1e-5  # squared; keeps the PSNR of an unchanged picture finite
_HARM = 1.0  # a result that is worse than its input counts this many times more
_LEAST_GAIN = 0.003  # dB; a smaller one may be chance
_HARMLESS = 0.1  # dB, summed over all cases
_STEP = 1.2
_USED_AFTER_ESTIMATING = ("margin_power", "white_share", "colour_margin")

_cases: list[Case] = []
_scores: dict[tuple[object, ...], float] = {}


def _score(case: Case, model: fd.NoiseModel) -> float:
    """The gain in dB; for a clean picture, 0 unless it changed much."""
    result = fd.denoise(case.image, noise=model, dtype="f4")
    errors = (np.mean((image - case.truth.astype(float))[case.scored] ** 2) for image in (result, case.image))
    after, before = (10 * np.log10(255**2 / max(error, _LEAST_ERROR)) for error in errors)
    gain = after - before
    if case.kind.startswith("clean") and gain < 0:
        gain = min(after - min(before, _CLEAN_ENOUGH), 0)
    return float(gain + _HARM * min(gain, 0))


def _score_share(task: tuple[dict[str, float], int, int]) -> list[float]:
    """Every ``count``-th case, under a table. A model that a change leaves alone is not run again."""
    table, first, count = task
    fitted.FITTED.update(table)
    kernels.policy.threads.set(1)  # there is a process for each core
    scores = []
    for number in range(first, len(_cases), count):
        model = fd.estimate_noise(_cases[number].image)
        key = (number, hash(model), *(table[name] for name in _USED_AFTER_ESTIMATING if model.margins))
        if key not in _scores:
            _scores[key] = _score(_cases[number], model)
        scores.append(_scores[key])
    return scores


def _is_better(tried: np.ndarray, best: np.ndarray) -> bool:
    """No gain makes up for more harm."""
    added_harm = best.clip(max=0).sum() - tried.clip(max=0).sum()
    return bool(tried.mean() > best.mean() + _LEAST_GAIN and added_harm < _HARMLESS)


def fit(all_cases: list[Case], names: list[str]) -> None:
    _cases[:] = all_cases
    count = multiprocessing.cpu_count()
    # A pool of one for each share of the cases, so that each process keeps its own scores.
    pools = [multiprocessing.get_context("fork").Pool(1) for _ in range(count)]

    def scores(table: dict[str, float]) -> np.ndarray:
        result = np.empty(len(_cases))
        jobs = [pool.apply_async(_score_share, [(table, first, count)]) for first, pool in enumerate(pools)]
        for first, job in enumerate(jobs):
            result[first::count] = job.get()
        return result

    best = scores(table := dict(fitted.FITTED))
    for name in names:
        for step in (_STEP, 1 / _STEP):
            start = table[name]
            while _is_better(
                tried := scores(trial := table | {name: float(f"{table[name] * step:.3g}")}), best
            ):
                table, best = trial, tried
            if table[name] != start:
                break
        write(table)
        print(f"{name} = {table[name]}: {best.mean():.3f} dB", flush=True)
    by_kind = collections.defaultdict(list)
    for case, score in zip(_cases, best, strict=True):
        by_kind[case.kind].append(score)
    for kind, values in by_kind.items():
        print(f"{kind:20} mean {np.mean(values):6.2f}, least {min(values):6.2f}")


def write(table: dict[str, float]) -> None:
    path = Path(fitted.__file__)
    path.write_text(
        re.sub(r'"(\w+)": [\d.]+', lambda found: f'"{found[1]}": {table[found[1]]}', path.read_text())
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--names", nargs="+", choices=fitted.FITTED, default=[*fitted.FITTED], help="default: all"
    )
    arguments = parser.parse_args()
    fit([*cases(arguments.folder)], arguments.names)
