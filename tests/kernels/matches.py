"""The matching kernel's groups as plain coordinates, for references of the filters to start from."""

import numpy as np

from fastdenoise.engines import groups


def matched(plane, search):
    """``(references, group_size, 2)`` corners and ``(references, group_size)`` distances."""
    canvas, corners, distances = groups.canvas_for(plane, search), [], []
    for found, _ in groups.match(canvas, canvas.pad(plane[None])[0], search):
        keys = found.keys[:, :, : found.size].swapaxes(2, 3).reshape(len(found.keys), -1, found.size)
        corners.append(groups.corners(canvas, found))
        distances.append((keys[:, : found.grid.columns] & ~found.index_mask).view(np.float32))
    return np.concatenate(corners), np.concatenate(distances).reshape(-1, found.size)
