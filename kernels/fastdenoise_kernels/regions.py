"""Connected regions of exactly equal pixels."""

import numpy as np

from .policy import Queue, claim, kernel
from .signatures import Bool_2D, UInt8_1D, Writable

UNSEEN, SEED, FILL, SAMPLES, _OPEN = range(5)
_MOST_SPECKLES = 1 / 3


@kernel
def grow_fill(queue: Queue, state: Writable[UInt8_1D], joined: Bool_2D, width: int) -> None:
    """Grow each ``SEED`` of the flat ``state`` through equal neighbours, into ``FILL`` or ``SAMPLES``.

    ``joined[0]`` and ``joined[1]`` say whether a pixel equals the next one right and down. A fill has a solid
    outline. A region whose outline is mostly single pixels is the zeros of sparse counts, which are samples.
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
