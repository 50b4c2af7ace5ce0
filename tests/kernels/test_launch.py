"""What a launch accepts, and what it raises."""

from typing import NamedTuple

import numpy as np
import pytest

from fastdenoise_kernels import policy
from fastdenoise_kernels.policy import Queue, claim, kernel, routine
from fastdenoise_kernels.signatures import Float32_1D, Float32_2D, Int64_1D, Writable
from fastdenoise_kernels.simd import (
    LANES,
    SEGMENTS,
    add_segments,
    flattened,
    floats,
    splat,
    store,
    store_segments,
)

TILES = 4


@pytest.fixture(params=[1, 2], ids=["one thread", "two threads"])
def _threads(request):
    token = policy.threads.set(request.param)
    yield
    policy.threads.reset(token)


@routine
def _refuse(size):
    if size < 0:
        raise ValueError("a size is negative")


@kernel
def allocate(queue: Queue, first: int, sizes: Int64_1D, out: Writable[Float32_1D]) -> None:
    """Allocate ``first`` floats before any tile is claimed, and then ``sizes[tile]`` for each."""
    shared = floats(first)
    for tile in claim(queue):
        _refuse(sizes[tile])
        if sizes[tile] == 0:
            raise IndexError("empty tile", tile)
        own = floats(sizes[tile])
        out[tile] = 1 + shared[tile % first] + own[tile % len(own)]


@pytest.mark.usefixtures("_threads")
@pytest.mark.parametrize("tile", [0, TILES - 1])
@pytest.mark.parametrize(
    ("first", "size", "error", "message"),
    [
        (1, -1, ValueError, "^a size is negative$"),
        (1, 0, IndexError, r"^\('empty tile', {tile}\)$"),
        (1, 2**58, MemoryError, "^Allocation failed"),
        (2**58, 1, MemoryError, "^Allocation failed"),
    ],
)
def test_a_workers_error_reaches_the_caller(tile, first, size, error, message):
    sizes, out = np.ones(TILES, np.int64), np.zeros(TILES, np.float32)
    sizes[tile] = size
    with pytest.raises(error, match=message.format(tile=tile)):
        allocate(TILES, first, sizes, out)
    sizes[tile], out[:] = 1, 0
    allocate(TILES, 1, sizes, out)
    assert out.all()


@pytest.mark.usefixtures("_threads")
def test_an_error_on_every_thread_arrives_whole():
    for _ in range(200):
        with pytest.raises(IndexError, match=r"^\('empty tile', [01]\)$"):
            allocate(TILES, 1, np.zeros(TILES, np.int64), np.zeros(TILES, np.float32))


class Line(NamedTuple):
    values: Float32_1D
    slope: float
    span: tuple[int, int]


def _evaluate(queue: Queue, line: Line, negate: bool, out: Writable[Float32_1D]) -> None:
    for tile in claim(queue):
        value = line.values[tile] * line.slope + line.span[1] - line.span[0]
        out[tile] = -value if negate else value


def read_only(array):
    array.flags.writeable = False
    return array


VALUES = np.arange(TILES, dtype=np.float32)
LINE = Line(VALUES, 0.5, (1, 3))


@pytest.mark.usefixtures("_threads")
@pytest.mark.parametrize("order", [1, -1])
def test_equivalent_types_give_one_result_in_any_order(order):
    evaluate = kernel(_evaluate)
    for line, negate in [
        (Line(VALUES, 2, (1, 3)), False),
        (Line(read_only(VALUES.copy()), np.float32(0.25), (np.uint8(3), np.int32(-1))), np.True_),
        (Line(VALUES, np.int64(3), (np.False_, 2**20)), np.False_),
        (LINE, True),
    ][::order]:
        evaluate(TILES, line, negate, out := np.zeros(TILES, np.float32))
        expected = VALUES * line.slope + int(line.span[1]) - int(line.span[0])
        np.testing.assert_array_equal(out, -expected if negate else expected)


UNALIGNED = np.zeros(4 * TILES + 1, np.uint8)[1:].view(np.float32)
ARRAY = "line.values must be a C-contiguous 1-D float32 array, not "


@pytest.mark.usefixtures("_threads")
@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"line": LINE._replace(values=VALUES.astype(float))}, ARRAY + "a 1-D float64 array"),
        ({"line": LINE._replace(values=VALUES[None])}, ARRAY + "a 2-D float32 array"),
        ({"line": LINE._replace(values=VALUES[::-1])}, ARRAY + "a non-contiguous 1-D float32 array"),
        ({"line": LINE._replace(values=UNALIGNED)}, ARRAY + "a misaligned 1-D float32 array"),
        ({"line": LINE._replace(values=VALUES.astype(">f4"))}, ARRAY + "a 1-D >f4 array"),
        ({"line": LINE._replace(values=list(VALUES))}, ARRAY + "list"),
        ({"line": LINE._replace(slope=1j)}, "line.slope must be float, not complex"),
        ({"line": LINE._replace(span=(1, 2.5))}, "line.span[1] must be int, not float"),
        ({"line": LINE._replace(span=(1, 2, 3))}, "line.span must be a tuple of 2, not a tuple of 3"),
        ({"line": tuple(LINE)}, "line must be Line, not a tuple of 3"),
        ({"negate": 2}, "negate must be bool, not int"),
        (
            {"out": read_only(VALUES.copy())},
            "out must be a writable C-contiguous 1-D float32 array, not a read-only 1-D float32 array",
        ),
    ],
)
def test_a_wrong_type_gives_one_error_first_and_later(wrong, message):
    evaluate, right = kernel(_evaluate), {"line": LINE, "negate": False, "out": VALUES.copy()}
    for _ in range(2):
        with pytest.raises(TypeError) as caught:
            evaluate(TILES, *(right | wrong).values())
        assert str(caught.value) == f"{__name__}._evaluate: {message}"
        evaluate(TILES, *right.values())


def test_arguments_are_counted():
    right = (LINE, False, VALUES.copy())
    for arguments, keywords in [(right[:2], {}), ((*right, 1), {}), (right, {"negate": True})]:
        with pytest.raises(TypeError, match="takes a tile count and 3 arguments"):
            kernel(_evaluate)(TILES, *arguments, **keywords)


def test_an_array_must_state_its_type():
    def vague(queue: Queue, out: np.ndarray) -> None: ...

    with pytest.raises(TypeError, match=r"vague: out is annotated as .*ndarray"):
        kernel(vague)


def _store(queue: Queue, rows: Float32_2D) -> None:
    store(rows, 0, 1.0)


def _store_flat(queue: Queue, rows: Float32_2D) -> None:
    store(flattened(rows), 0, 1.0)


def _store_segments(queue: Queue, rows: Float32_2D) -> None:
    store_segments(rows, (0, 0)[:SEGMENTS], splat(1.0))


def _add_segments(queue: Queue, rows: Float32_2D) -> None:
    add_segments(rows, (0, 0)[:SEGMENTS], splat(1.0))


@pytest.mark.parametrize("worker", [_store, _store_flat, _store_segments, _add_segments])
def test_a_store_to_an_input_does_not_compile(worker):
    with pytest.raises(TypeError, match="annotate it as Writable"):
        kernel(worker)(1, np.zeros((1, LANES), np.float32))
