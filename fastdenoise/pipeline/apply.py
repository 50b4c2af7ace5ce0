"""Planning and denoising one frame at a time."""

import contextlib
import math
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from .. import progress
from ..arrays.gaps import FILL_SIDE, Region
from ..arrays.layout import THINNEST, first_identical
from ..arrays.sampling import excerpt
from ..noise import NoiseModel
from ..noise.estimation.stack import model_of_frame
from ..plan import ImageStats, Plan, Planner
from .arrange import Arrays
from .correlated import plan_for
from .fit_normalisation import fit_normalisation
from .normalise import Normalisation

_GAP_GRID = 4  # gaps are bridged on cells of 2 and 4 pixels
_VALUES_PER_BAND = 1 << 23
_HALOS_PER_BAND = 8  # at least, so that halos add a quarter to the work at most

_applying: ContextVar[bool] = ContextVar("applying", default=True)


@contextlib.contextmanager
def planning_only() -> Iterator[None]:
    """Make calls stop after the method has planned, which checks its options. Their results mean nothing."""
    token = _applying.set(False)
    try:
        yield
    finally:
        _applying.reset(token)


def _thicken(planes: np.ndarray, noise: float = 1) -> np.ndarray:
    """Extend planes that are thinner than a patch. Mirror images alone would pass their noise off as signal."""
    _, height, width = planes.shape
    if min(height, width) >= THINNEST:
        return planes
    growth = [(0, 0), (0, max(0, THINNEST - height)), (0, max(0, THINNEST - width))]
    thick = np.pad(scipy.ndimage.uniform_filter(planes, (1, 5, 5)), growth, "symmetric")
    thick += min(noise, planes.std()) * np.random.default_rng(0).standard_normal(thick.shape, np.float32)
    thick[:, :height, :width] = planes
    return thick


def _plan_groups(planner: Planner, group_stats: list[tuple[slice, ImageStats]]) -> Plan:
    """Each group of planes as an image of its own."""
    plans = [plan_for(planner, stats) for _, stats in group_stats]
    if len(plans) == 1:
        return plans[0]

    def apply(*images: np.ndarray) -> np.ndarray:
        steps = progress.steps([*zip(plans, group_stats, strict=True)])
        return np.concatenate([plan.apply(*(image[part] for image in images)) for plan, (part, _) in steps])

    return Plan.covering(apply, plans)


@dataclass(frozen=True)
class FramePlan:
    """Everything decided about one frame. It denoises any region of that frame."""

    normalisation: Normalisation
    plan: Plan | None  # None if no channel has noise

    @classmethod
    def decide(
        cls, planner: Planner, sample: Region, noise: NoiseModel, originals: list[int], strength: float
    ) -> "FramePlan":
        normalisation = fit_normalisation(sample, noise, originals, strength)
        return cls(
            normalisation,
            _plan_groups(planner, normalisation.group_stats(sample)) if normalisation.channels else None,
        )

    @property
    def footprint(self) -> tuple[int, int]:
        """The halo and alignment that make a region's result the whole frame's."""
        return (
            (0, 1)
            if self.plan is None
            else (
                self.plan.halo + self.normalisation.halo + FILL_SIDE,
                math.lcm(self.plan.alignment, _GAP_GRID),
            )
        )

    def apply(self, block: Arrays, out: np.ndarray, region: Region | None = None) -> None:
        """Denoise part of the frame. ``region`` is that of the block, if it is already at hand."""
        region = region or block.region()
        normalised = self.normalisation.normalise(region)
        planes = normalised.planes
        if self.plan is not None and _applying.get():
            guides = (Region.guide(guide)._replace(levels=region.levels) for guide in block.guides)
            extra = (_thicken(self.normalisation.normalise(guide).planes, 0) for guide in guides)
            planes = self.plan.apply(_thicken(planes), *extra)[:, : out.shape[1], : out.shape[2]]
        self.normalisation.restore(normalised._replace(planes=planes), region.values, out)


def empty_result(image: np.ndarray, dtype: np.dtype) -> tuple[Any, np.ndarray]:
    """What the call will return, and the plain array inside it."""
    if dtype.kind in "iu" and image.dtype.kind == "f" and not np.isfinite(np.ma.getdata(image)).all():
        raise ValueError(f"dtype={dtype} cannot hold the image's NaN or infinite pixels")
    out = np.empty(image.shape, dtype)
    if not isinstance(image, np.ma.MaskedArray):
        return out, out
    fill_value = image.fill_value if dtype == image.dtype else None
    return np.ma.MaskedArray(out, np.ma.getmask(image).copy(), fill_value=fill_value), out


def _apply_in_bands(frame_plan: FramePlan, frame: Arrays, out: np.ndarray) -> None:
    """A large frame goes a band of rows at a time, which bounds every method's working memory."""
    (halo, alignment), height = frame_plan.footprint, out.shape[1]
    halo += -halo % alignment
    count = max(1, min(math.ceil(out.size / _VALUES_PER_BAND), height // (_HALOS_PER_BAND * halo + THINNEST)))
    rows = math.ceil(height / count / alignment) * alignment
    for top in progress.steps(range(0, height, rows)):
        start = max(top - halo, 0)
        band = np.s_[:, start : top + rows + halo]
        result = out if count == 1 else np.empty(out[band].shape, out.dtype)
        frame_plan.apply(frame.at(band), result)
        if count > 1:
            out[:, top : top + rows] = result[:, top - start : top - start + rows]


def denoise_frames(
    planner: Planner, strength: float, frames: Arrays, noise: NoiseModel, out: np.ndarray
) -> None:
    """Each frame of ``(*stack, channels, rows, columns)`` gets a plan of its own."""
    for index in progress.steps(list(np.ndindex(out.shape[:-3]))):
        frame, model = frames.at(index).with_levels(model_of_frame(noise, frames.image[index]))
        blocks = frame._replace(guides=()).map(excerpt)
        sample = blocks.region()
        frame_plan = FramePlan.decide(planner, sample, model, first_identical(frame.image), strength)
        if blocks.image is frame.image:
            frame_plan.apply(frame, out[index], sample)
        else:
            _apply_in_bands(frame_plan, frame, out[index])
