"""Treat a vector as ``SEGMENTS`` segments of eight lanes, so that each can hold a row or column of its own patch."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir

from .memory import pointer, writable_pointer
from .ops import shuffle
from .trace import INT32, INTS, LANES, Vec, emitter, traced

SEGMENTS = LANES // 8


@traced
def load_segments(array: Any, starts: Sequence[Any]) -> Vec:
    """Eight elements from each of ``SEGMENTS`` indices."""
    parts = [emitter.builder.load(pointer(array, start, 8), align=4) for start in starts]
    return Vec(emitter.builder.shuffle_vector(parts[0], parts[-1], INTS(list(range(LANES)))))


def _segment(value: Vec, segment: int) -> Any:
    lanes = ir.VectorType(INT32, 8)(list(range(8 * segment, 8 * segment + 8)))
    return emitter.builder.shuffle_vector(value.ir, value.ir, lanes)


@traced
def store_segments(array: Any, starts: Sequence[Any], value: Vec) -> None:
    for segment, start in enumerate(starts):
        emitter.builder.store(_segment(value, segment), writable_pointer(array, start, 8), align=4)


@traced
def add_segments(array: Any, starts: Sequence[Any], value: Vec) -> None:
    """Add each segment to the eight elements at its index. They may overlap."""
    for segment, start in enumerate(starts):
        target, part = writable_pointer(array, start, 8), _segment(value, segment)
        emitter.builder.store(
            emitter.builder.fadd(emitter.builder.load(target, align=4), part), target, align=4
        )


@traced
def segment_totals(value: Vec) -> Vec:
    """In every lane, the sum of its segment."""
    for bit in (4, 2, 1):
        value += shuffle(value, value, [lane ^ bit for lane in range(LANES)])
    return value


def _mix(a: Vec, b: Vec, pattern: list[int]) -> Vec:
    """Shuffle every segment alike; 0 to 7 pick from ``a`` and 8 to 15 from ``b``."""
    return shuffle(
        a, b, [8 * segment + p % 8 + LANES * (p // 8) for segment in range(SEGMENTS) for p in pattern]
    )


@traced
def transpose_segments(rows: Sequence[Vec]) -> list[Vec]:
    """Transpose the 8x8 matrix that eight vectors hold in each segment."""
    singles = ([0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15])
    pairs = ([0, 1, 8, 9, 4, 5, 12, 13], [2, 3, 10, 11, 6, 7, 14, 15])
    halves = ([0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15])
    rows = [_mix(rows[i], rows[i + 1], pattern) for i in (0, 2, 4, 6) for pattern in singles]
    rows = [_mix(rows[i], rows[i + 2], pattern) for i in (0, 1, 4, 5) for pattern in pairs]
    return [_mix(rows[i], rows[i + 4], pattern) for pattern in halves for i in range(4)]
