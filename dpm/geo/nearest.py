"""The radar pixel nearest to each cell of a map grid.

GDAL's geolocation warper takes five times as long, and on slopes it gives one cell in fifty
a pixel that is not the nearest.
"""

import numpy as np

from dpm.core.jit import jit

_MAX_REACH = 64.0  # cells; a radar pixel stretched further than this is wrongly geolocated


@jit
def nearest_pixels(
    x: np.ndarray, y: np.ndarray, height: int, width: int, aspect: float
) -> np.ndarray:
    """For each cell, the flat index into ``x`` of its nearest pixel, or -1 outside the footprint.

    ``x`` and ``y`` place the pixels in cells, with cell centres at whole numbers. Their outer
    ring only describes the neighbours of the rest. ``aspect`` is a cell's width over its height.
    A pixel claims ground as far as its neighbours, and half as far on a side that has none, so
    stretched slopes get no holes and the edge is not smeared.
    """
    nearest = np.full((height, width), -1, np.int32)
    distance = np.full((height, width), np.inf, np.float32)
    for i in range(1, x.shape[0] - 1):
        for j in range(1, x.shape[1] - 1):
            px, py = x[i, j], y[i, j]
            if np.isnan(px + py):
                continue
            ux, uy, u_low, u_high = _step(
                px, py, x[i - 1, j], y[i - 1, j], x[i + 1, j], y[i + 1, j]
            )
            vx, vy, v_low, v_high = _step(
                px, py, x[i, j - 1], y[i, j - 1], x[i, j + 1], y[i, j + 1]
            )
            area = ux * vy - uy * vx
            reach_x = min(max(abs(ux) + abs(vx), 0.5), _MAX_REACH)
            reach_y = min(max(abs(uy) + abs(vy), 0.5), _MAX_REACH)
            for row in range(
                max(int(np.ceil(py - reach_y)), 0), min(int(np.floor(py + reach_y)) + 1, height)
            ):
                for column in range(
                    max(int(np.ceil(px - reach_x)), 0), min(int(np.floor(px + reach_x)) + 1, width)
                ):
                    dx, dy = column - px, row - py
                    squared = (dx * aspect) ** 2 + dy**2
                    if squared >= distance[row, column]:
                        continue
                    if area == 0:  # a lone pixel keeps the cell that it falls in
                        claimed = max(abs(dx), abs(dy)) <= 0.5
                    else:
                        u, v = (dx * vy - dy * vx) / area, (ux * dy - uy * dx) / area
                        claimed = u_low <= u <= u_high and v_low <= v <= v_high
                    if claimed:
                        distance[row, column] = squared
                        nearest[row, column] = i * x.shape[1] + j
    return nearest


@jit
def _step(
    x: float, y: float, x_before: float, y_before: float, x_after: float, y_after: float
) -> tuple[float, float, float, float]:
    """The longer step to a neighbour along one radar axis, and how many such steps each way."""
    back = (x - x_before) ** 2 + (y - y_before) ** 2
    forward = (x_after - x) ** 2 + (y_after - y) ** 2
    low, high = (-0.5 if np.isnan(back) else -1.0), (0.5 if np.isnan(forward) else 1.0)
    if np.isnan(back) and np.isnan(forward):
        return 0.0, 0.0, low, high
    if np.isnan(back) or forward > back:
        return x_after - x, y_after - y, low, high
    return x - x_before, y - y_before, low, high
