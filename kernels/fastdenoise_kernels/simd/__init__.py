"""Explicit float32 vectors for Numba, in portable LLVM IR."""

from .lanes import OCTETS, add_octets, load_octets, octet_totals, store_octets, transpose_octets
from .memory import accumulate, flattened, floats, load, store
from .ops import (
    any_lane,
    exp2,
    key_max,
    key_min,
    lane_numbers,
    maximum,
    minimum,
    peak_index,
    select,
    splat,
    sqrt,
    tag,
    total,
)
from .trace import LANES, REGISTERS, Mask, Vec, traced

__all__ = [
    "LANES",
    "OCTETS",
    "REGISTERS",
    "Mask",
    "Vec",
    "accumulate",
    "add_octets",
    "any_lane",
    "exp2",
    "flattened",
    "floats",
    "key_max",
    "key_min",
    "lane_numbers",
    "load",
    "load_octets",
    "maximum",
    "minimum",
    "octet_totals",
    "peak_index",
    "select",
    "splat",
    "sqrt",
    "store",
    "store_octets",
    "tag",
    "total",
    "traced",
    "transpose_octets",
]
