"""SOS boosting: strengthen, operate, subtract."""

import functools
from dataclasses import dataclass, replace
from typing import Literal, Unpack

import numpy as np
from numpy.typing import ArrayLike

from .. import options, progress
from ..methods import METHODS, bm3d
from ..noise import Sigma
from ..pipeline import Shared, public
from .call import boost
from .problem import BoostProblem, Denoiser
from .sure import Probe

# By method and noise level: rho, and the multiple of sigma that the denoiser is told.
TUNED: dict[str, dict[float, tuple[float, float]]] = {
    "bm3d": {14: (0.0, 1.0), 15: (0.15, 1.04), 25: (0.25, 1.04), 50: (0.35, 1.07), 90: (0.5, 1.12)},
    "epll": {10: (0.15, 1.1), 25: (0.3, 1.11), 50: (0.4, 1.07)},
    "ksvd": {5: (0.05, 1.0), 10: (0.2, 1.0), 25: (1.1, 1.05), 50: (2.8, 1.135), 90: (3.0, 1.13)},
    "nlm": {55: (0.0, 1.0), 56: (1.4, 1.11), 90: (2.4, 1.11)},
}
# For any other denoiser, these values are tried on a crop, for a few iterations.
_RHOS = (0.3, 1.0)
_MULTIPLES = (1.0, 1.15, 1.35)
_TRIAL_ITERATIONS = 3
_CLEAR_GAIN = 0.002  # of the noise's variance; a smaller one may be the estimate's own error
_TOLERANCE = 0.002  # in sigmas: the RMS change at which the recursion has converged
_MOST_ITERATIONS = 50
_TUNED_ITERATIONS = 6
_STALLED = (
    0.9  # a change that shrinks by less than this factor ends it too: a nonlinear denoiser never settles
)


@dataclass(frozen=True)
class Recursion:
    rho: float
    multiple: float
    tau: float | None
    iterations: int
    tolerance: float | None

    def run(self, problem: BoostProblem, noisy: np.ndarray) -> np.ndarray:
        if self.rho == 0:
            return problem.denoise(noisy, self.multiple)
        tau = 2 / (2 + self.rho) if self.tau is None else self.tau
        estimate, change = noisy, np.inf
        for iteration in progress.steps(range(self.iterations)):
            if (
                iteration == 0
            ):  # the paper starts from zero; the plain result is closer, and has the same limit
                estimate = problem.denoise(noisy)
                continue
            update = problem.denoise(noisy + self.rho * estimate, self.multiple) - (1 + self.rho) * estimate
            estimate += tau * update
            previous, change = change, problem.mean_square(tau * update) ** 0.5
            if self.tolerance is not None and (change < self.tolerance or change > _STALLED * previous):
                break
        return estimate


def _tuned(problem: BoostProblem, denoiser: Denoiser) -> tuple[float, float] | None:
    table = next((TUNED.get(name) for name, method in METHODS.items() if method is denoiser), None)
    if table is None:
        return None
    rho, multiple = (
        float(np.interp(problem.level, list(table), column)) for column in zip(*table.values(), strict=True)
    )
    return rho, multiple


def _by_sure(
    problem: BoostProblem, template: Recursion, rho: float | None, multiple: float | None
) -> tuple[float, float]:
    """The best of a few settings, tried on a crop. With nothing fixed, no boost at all is among them."""
    crop = problem.crop()
    probe = Probe(crop)

    @functools.cache
    def risk(setting: tuple[float, float]) -> float:
        trial = replace(
            template, rho=setting[0], multiple=setting[1], iterations=_TRIAL_ITERATIONS, tolerance=None
        )
        return probe.risk_of(functools.partial(trial.run, crop))

    best = []
    for candidate in _RHOS if rho is None else (rho,):
        settings = [(candidate, value) for value in (_MULTIPLES if multiple is None else (multiple,))]
        while len(settings) > 1 and risk(settings[1]) < risk(settings[0]):
            del settings[0]
        best.append(settings[0])
    winner, plain = min(best, key=risk), (0.0, 1.0)
    return plain if rho is None and multiple is None and risk(winner) > risk(plain) - _CLEAR_GAIN else winner


@public
def sos(
    image: ArrayLike,
    sigma: Sigma = None,
    *,
    denoiser: Denoiser = bm3d,
    rho: float | None = None,
    tau: float | None = None,
    inner_sigma: float | None = None,
    iterations: int | None = None,
    tolerance: float | None = None,
    tuning: Literal["auto", "sure"] = "auto",
    **shared: Unpack[Shared],
) -> np.ndarray:
    """Boost a denoiser by strengthening the signal, operating, and subtracting (SOS).

    Iterates ``x = tau f(y + rho x) - (tau rho + tau - 1) x``. For a linear filter ``W`` the limit is
    ``inv(I + rho L) W y`` with the graph Laplacian ``L = I - W``, which minimises
    ``|x - W y|**2 + rho x' L x``.

    Parameters
    ----------
    denoiser : callable
        Any ``f(image, sigma)``. It gets unclipped floats in the units and layout of ``image``.
    rho : float, optional
        How much of the estimate is added, from 0 (no boost) to 10. By default it is tuned.
    tau : float, optional
        The step, above 0 and at most 2, which changes only the speed. The default ``2 / (2 + rho)`` is the best
        for a filter with eigenvalues from 0 to 1.
    inner_sigma : float, optional
        The noise level that the denoiser is told for ``y + rho x``, as a multiple of ``sigma``. By default it
        is tuned.
    iterations : int, optional
        How many times to call the denoiser; with ``tolerance``, at most.
    tolerance : float, optional
        Stop once a step's RMS, in sigmas, is below this or no longer shrinks. The default is 0.002, unless
        ``iterations`` is given.
    tuning : {"auto", "sure"}
        Where unset values come from: a table for those of our methods that have one and `mc_sure` for any
        other denoiser, or `mc_sure` always.

    References
    ----------
    Romano and Elad, "Boosting of image denoising algorithms", SIAM Journal on Imaging Sciences 8(2), 2015.

    Examples
    --------
    >>> fd.psnr(clean, fd.sos(noisy, 25, denoiser=fd.ksvd)) > fd.psnr(clean, fd.ksvd(noisy, 25))
    True
    """
    rho = None if rho is None else options.real("rho", rho, 0, 10)
    tau = None if tau is None else options.real("tau", tau, 0, 2, above=True)
    multiple = None if inner_sigma is None else options.real("inner_sigma", inner_sigma, above=True)
    count = options.given(iterations=iterations).get("iterations")
    limit = options.real("tolerance", tolerance) if tolerance is not None else None if count else _TOLERANCE
    options.choice("tuning", tuning, ("auto", "sure"))

    def algorithm(problem: BoostProblem) -> np.ndarray:
        recursion = Recursion(0.0, 1.0, tau, count or _MOST_ITERATIONS, limit)
        if rho is not None and multiple is not None:
            setting = rho, multiple
        elif tuning == "auto" and (tuned := _tuned(problem, denoiser)):
            setting = tuned[0] if rho is None else rho, tuned[1] if multiple is None else multiple
            recursion = replace(recursion, iterations=count or _TUNED_ITERATIONS)
        else:
            with progress.paused():
                setting = _by_sure(problem, recursion, rho, multiple)
        return replace(recursion, rho=setting[0], multiple=setting[1]).run(problem, problem.noisy)

    return boost(algorithm, image, sigma, denoiser, shared)
