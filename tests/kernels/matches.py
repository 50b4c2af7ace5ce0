"""The matching kernel's groups as plain coordinates, for references of the filters to start from."""

import numpy as np

from fastdenoise.engines import groups


def matched(plane, search):
    """``(references, group_size, 2)`` corners and ``(references, group_size)`` distances."""
    canvas, corners, distances = groups.canvas_for(plane, search), [], []
    for found, _ in groups.match(canvas, canvas.pad(plane[None])[0], search):
        grid, keys = found.grid, found.keys[:, :, : found.size].swapaxes(2, 3)
        keys = keys.reshape(len(keys), -1, found.size)[:, : grid.columns]
        index = keys & found.index_mask
        row, column = np.indices(index.shape[:2])[..., None]
        flat = grid.origin + (row * grid.stride + column) * grid.step + found.offsets[index]
        corners.append(np.stack(np.divmod(flat, grid.stride), axis=-1) - canvas.margin)
        distances.append((keys - index).view(np.float32))
    return np.concatenate(corners).reshape(-1, found.size, 2), np.concatenate(distances).reshape(
        -1, found.size
    )
