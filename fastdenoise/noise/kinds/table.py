"""Functions that have no closed form, as lookup tables."""

import numpy as np

TABLE_SIZE = 1024


class Table:
    """A smooth function by linear interpolation on an even grid, continued straight beyond it."""

    def __init__(self, xs: np.ndarray, ys: np.ndarray) -> None:
        self.start, self.scale = float(xs[0]), (TABLE_SIZE - 1) / float(xs[-1] - xs[0])
        values = np.interp(np.linspace(xs[0], xs[-1], TABLE_SIZE), xs, ys)
        self.slopes = np.diff(values).astype(np.float32)
        self.intercepts = (values[:-1] - np.arange(TABLE_SIZE - 1) * np.diff(values)).astype(np.float32)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        steps = (values - self.start) * self.scale
        cells = np.fmin(np.fmax(steps, 0), TABLE_SIZE - 2).astype(np.intp)
        steps *= self.slopes.take(cells)
        steps += self.intercepts.take(cells)
        return steps
