"""Which pixels of a map lie on ground that its model was trained on."""

from dataclasses import dataclass

import numpy as np
from affine import Affine
from rasterio.crs import CRS
from rasterio.windows import Window

from rsclassify.accuracy.label_maps import whole_pixels
from rsclassify.geo.grid import Grid, grown
from rsclassify.samples import Footprint


@dataclass(frozen=True, eq=False)
class TrainingGround:
    """Training may have been on other grids than the map's: a larger scene, another date, several scenes."""

    grid: Grid
    parts: list[tuple[Grid, Footprint]]

    @classmethod
    def of(cls, footprints: list[Footprint], grid: Grid) -> TrainingGround:
        def own_grid(footprint: Footprint) -> Grid:
            rows, columns, lengths = footprint.runs.T
            crs = CRS.from_wkt(footprint.crs) if footprint.crs else None
            size = int((columns + lengths).max()), int(rows.max()) + 1
            return Grid(grid.crs if crs == grid.crs else crs, Affine(*footprint.transform), *size)

        return cls(grid, [(own_grid(footprint), footprint) for footprint in footprints])

    def holds(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Whether each pixel's centre lies in a training pixel."""
        found = np.zeros(len(rows), bool)
        for own, footprint in self.parts:
            places = own.to_pixels(*self.grid.to_ground(columns + 0.5, rows + 0.5), self.grid.crs)
            across, down = whole_pixels(places)
            found |= footprint.contains(down, across)
        return found

    def within(self, window: Window, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The same for pixels of one window, testing only those in the rows that training comes near."""
        near = np.zeros(window.height, bool)
        for own, footprint in self.parts:
            if (part := own.window_around(self.grid.crop(grown(window, 1)))) is None:
                continue
            runs = footprint.runs[slice(*np.searchsorted(footprint.runs[:, 0], part.toranges()[0]))]
            runs = runs[(runs[:, 1] < part.col_off + part.width) & (runs[:, 1] + runs[:, 2] > part.col_off)]
            # The rows of the map that each run's corners fall in, and those between.
            corners = runs[:, 1] + np.outer([0, 0, 1, 1], runs[:, 2]), runs[:, 0] + np.array([[0], [1], [0], [1]])
            down = self.grid.to_pixels(*own.to_ground(corners[0].ravel(), corners[1].ravel()), own.crs)[1].reshape(
                4, -1
            )
            spans = (np.array([down.min(axis=0) - 1, down.max(axis=0) + 2]) - window.row_off).clip(0, window.height)
            tops, bottoms = (np.bincount(edge, minlength=window.height + 1) for edge in spans.astype(int))
            near |= np.cumsum(tops - bottoms)[:-1] > 0
        found = near[rows - window.row_off]
        found[found] = self.holds(rows[found], columns[found])
        return found
