"""Explicit float32 vectors for Numba, in portable LLVM IR."""

from .memory import accumulate, flattened, floats, load, store
from .ops import (
    any_lane,
    exp2,
    key_max,
    key_min,
    lane_numbers,
    make_key,
    maximum,
    minimum,
    peak_index,
    select,
    splat,
    sqrt,
    total,
)
from .segments import (
    SEGMENTS,
    add_segments,
    load_segments,
    segment_totals,
    store_segments,
    transpose_segments,
)
from .trace import LANES, REGISTERS, Mask, Vec, traced

__all__ = [
    "LANES",
    "REGISTERS",
    "SEGMENTS",
    "Mask",
    "Vec",
    "accumulate",
    "add_segments",
    "any_lane",
    "exp2",
    "flattened",
    "floats",
    "key_max",
    "key_min",
    "lane_numbers",
    "load",
    "load_segments",
    "make_key",
    "maximum",
    "minimum",
    "peak_index",
    "segment_totals",
    "select",
    "splat",
    "sqrt",
    "store",
    "store_segments",
    "total",
    "traced",
    "transpose_segments",
]
