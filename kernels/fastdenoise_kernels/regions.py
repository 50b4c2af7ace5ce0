"""Connected regions of exactly equal pixels."""

import numpy as np

from .policy import Queue, claim, kernel
from .signatures import Bool_2D, UInt8_1D, Writable

UNSEEN, SEED, FILL, SAMPLES, _OPEN = range(5)
_MOST_SPECKLES = 1 / 3


@kernel
def grow_fill(queue: Queue, state: Writable[UInt8_1D], joined: Bool_2D, width: int) -> None:
    """Flood-fill from each ``SEED`` through equal pixels, and label the region ``FILL`` or ``SAMPLES``.

    ``state`` is a flattened image, ``(pixels,)``, with rows of ``width``. ``joined``, ``(2, pixels)``, says
    whether each pixel equals the next one right, and the next one down. There is one tile.

    ``FILL`` is padding, which has a solid outline. If much of a region's outline is isolated pixels, it is the
    zeros between sparse counts, which are real ``SAMPLES``.
    """
    region, size = np.empty(len(state), np.int64), len(state)
    for _ in claim(queue):
        for seed in range(size):
            if state[seed] != SEED:
                continue
            region[0], state[seed], count, done = seed, _OPEN, 1, 0
            while done < count:
                at = region[done]
                done += 1
                for axis, move in ((0, 1), (0, -1), (1, width), (1, -width)):
                    near = at + move
                    if 0 <= near < size and joined[axis, min(at, near)] and state[near] <= SEED:
                        region[count], state[near] = near, _OPEN
                        count += 1
            outline = speckles = 0
            for at in region[:count]:
                for move in (1, -1, width, -width):
                    if 0 <= at + 2 * move < size and state[at + move] != _OPEN:
                        outline += 1
                        speckles += state[at + 2 * move] == _OPEN
            for at in region[:count]:
                state[at] = SAMPLES if speckles > _MOST_SPECKLES * outline else FILL
