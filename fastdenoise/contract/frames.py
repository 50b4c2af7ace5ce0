"""Planning and denoising one frame at a time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from .. import progress
from ..arrays.gaps import FILL_SIDE, Region
from ..arrays.sampling import mosaic
from ..noise import NoiseModel
from ..plan import Plan, Planner, Scene
from .correlated import plan_for
from .encoding import Encoding
from .survey import choose_encoding

_THINNEST = 8
_GAP_GRID = 4  # gaps are bridged on cells of 2 and 4 pixels
_VALUES_PER_BAND = 1 << 23
_HALOS_PER_BAND = 8  # at least, so that halos add a quarter to the work at most


def _thicken(planes: np.ndarray, noise: float = 1) -> np.ndarray:
    """Extend planes that are thinner than a patch. Mirror images alone would pass their noise off as signal."""
    _, height, width = planes.shape
    if min(height, width) >= _THINNEST:
        return planes
    growth = [(0, 0), (0, max(0, _THINNEST - height)), (0, max(0, _THINNEST - width))]
    thick = np.pad(scipy.ndimage.uniform_filter(planes, (1, 5, 5)), growth, "symmetric")
    thick += min(noise, planes.std()) * np.random.default_rng(0).standard_normal(thick.shape, np.float32)
    thick[:, :height, :width] = planes
    return thick


def _plan_apart(planner: Planner, scene: Scene) -> Plan:
    """Each plane as a grey image."""
    parts = [slice(index, index + 1) for index in range(scene.channels)]
    plans = [plan_for(planner, scene.only(part)) for part in parts]

    def apply(*images: np.ndarray) -> np.ndarray:
        steps = progress.steps([*zip(plans, parts, strict=True)])
        return np.concatenate([plan.apply(*(image[part] for image in images)) for plan, part in steps])

    return Plan.covering(apply, plans)


@dataclass(frozen=True)
class Recipe:
    """Everything decided about one frame. It denoises any region of that frame."""

    encoding: Encoding
    plan: Plan | None  # None if no channel has noise

    @classmethod
    def decide(
        cls, planner: Planner, sample: Region, noise: NoiseModel, originals: list[int], strength: float
    ) -> "Recipe":
        encoding = choose_encoding(sample, noise, originals, strength)
        plan = _plan_apart if encoding.apart else plan_for
        return cls(encoding, plan(planner, encoding.scene(sample)) if encoding.channels else None)

    @property
    def footprint(self) -> tuple[int, int]:
        """The halo and alignment that make a region's result the whole frame's."""
        return (
            (0, 1)
            if self.plan is None
            else (self.plan.halo + self.encoding.halo + FILL_SIDE, math.lcm(self.plan.alignment, _GAP_GRID))
        )

    def apply(self, region: Region, out: np.ndarray, *guides: Region) -> None:
        planes, keep = self.encoding.encode(region)
        if self.plan is not None:
            extra = (_thicken(self.encoding.encode(guide)[0], noise=0) for guide in guides)
            planes = self.plan.apply(_thicken(planes), *extra)[:, : out.shape[1], : out.shape[2]]
        self.encoding.decode(planes, region.values, keep, out)


def first_identical(frame: np.ndarray) -> list[int]:
    """For each channel, the first one with the same pixels."""
    if len(frame) == 1:
        return [0]
    values, masks = np.ma.getdata(frame), np.ma.getmaskarray(frame)
    originals: list[int] = []
    alike: dict[bytes, list[int]] = {}
    for index, plane in enumerate(values):
        earlier = alike.setdefault(plane[len(plane) // 2].tobytes(), [])
        twins = (c for c in earlier if np.array_equal(values[c], plane, equal_nan=True))
        originals.append(next((c for c in twins if np.array_equal(masks[c], masks[index])), index))
        earlier.append(index)
    return originals


def empty_result(image: np.ndarray, dtype: np.dtype) -> tuple[Any, np.ndarray]:
    """What the call will return, and the plain array inside it."""
    if dtype.kind != "f" and image.dtype.kind == "f" and not np.isfinite(np.ma.getdata(image)).all():
        raise ValueError(f"dtype={dtype} cannot hold the image's NaN or infinite pixels")
    out = np.empty(image.shape, dtype)
    if not isinstance(image, np.ma.MaskedArray):
        return out, out
    fill_value = image.fill_value if dtype == image.dtype else None
    return np.ma.MaskedArray(out, np.ma.getmask(image).copy(), fill_value=fill_value), out


def _apply_in_bands(recipe: Recipe, frame: np.ndarray, out: np.ndarray, guides: Sequence[np.ndarray]) -> None:
    """A large frame goes a band of rows at a time, which bounds every method's working memory."""
    (halo, alignment), height = recipe.footprint, frame.shape[1]
    halo += -halo % alignment
    count = max(
        1, min(math.ceil(frame.size / _VALUES_PER_BAND), height // (_HALOS_PER_BAND * halo + _THINNEST))
    )
    rows = math.ceil(height / count / alignment) * alignment
    for top in progress.steps(range(0, height, rows)):
        start = max(top - halo, 0)
        band = np.s_[:, start : top + rows + halo]
        result = out if count == 1 else np.empty(out[band].shape, out.dtype)
        recipe.apply(Region.of(frame[band]), result, *(Region.guide(guide[band]) for guide in guides))
        if count > 1:
            out[:, top : top + rows] = result[:, top - start : top - start + rows]


def denoise_frames(
    planner: Planner,
    noise: NoiseModel,
    strength: float,
    frames: np.ndarray,
    out: np.ndarray,
    guides: Sequence[np.ndarray],
) -> None:
    """Each frame of ``(*stack, channels, rows, columns)`` gets a plan of its own."""
    for index in progress.steps(list(np.ndindex(frames.shape[:-3]))):
        frame, others = frames[index], [guide[index] for guide in guides]
        sample = Region.of(blocks := mosaic(frame))
        recipe = Recipe.decide(planner, sample, noise, first_identical(frame), strength)
        if blocks is frame:
            recipe.apply(sample, out[index], *map(Region.guide, others))
        else:
            _apply_in_bands(recipe, frame, out[index], others)
