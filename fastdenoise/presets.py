"""`denoise`: the best method for a given patience."""

import functools
from typing import Literal, TypeAlias, Unpack

import numpy as np
from numpy.typing import ArrayLike

from . import options
from .contract import Shared, public, run
from .methods.collaborative.bm3d import FAST, plan_bm3d
from .noise import Sigma
from .plan import Planner

Quality: TypeAlias = Literal["fast", "balanced"]
QUALITIES: dict[str, Planner] = {"fast": functools.partial(plan_bm3d, searches=FAST), "balanced": plan_bm3d}


@public
def denoise(
    image: ArrayLike, sigma: Sigma = None, *, quality: Quality = "balanced", **shared: Unpack[Shared]
) -> np.ndarray:
    """Remove the noise from an image.

    Parameters
    ----------
    quality : {"fast", "balanced"}
        ``"balanced"`` is `bm3d`; ``"fast"`` is BM3D with smaller groups and windows.

    Examples
    --------
    >>> fd.psnr(clean, fd.denoise(noisy)) > 28
    True
    """
    return run(QUALITIES[options.choice("quality", quality, QUALITIES)], image, sigma, shared)
