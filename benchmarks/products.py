"""Wall time, CPU time and peak memory of the products, on synthetic maps and footprints.

    python benchmarks/products.py [--side 5000] [--footprints 1000000] [--only buildings]

Each step is a whole process, start-up included.
"""

import argparse
import gzip
import tempfile
from multiprocessing import get_context
from pathlib import Path

from processes import cost_of

PIXEL, WEST, NORTH, EPSG = 40, 400_000, 4_300_000, 32636
BUILDINGS = "-m dpm buildings a.tif {} -o {} --zones zones.gpkg"
STEPS = {
    "write map": [
        "-c",
        "from dpm.products import geotiff as g; g.write_map(g.open_map('a.tif'), 'copy.tif')",
    ],
    "report and KMZ": [
        "-c",
        "from dpm.products import kmz, report; "
        "kmz.write_kmz('a.tif', 'a.kmz'); report.write_report('a.tif', 'a.html')",
    ],
    "evaluate": "-m dpm evaluate a.tif --truth truth.tif",
    "combine": "-m dpm combine a.tif b.tif -o both.tif",
    "buildings, GeoPackage to GeoPackage": BUILDINGS.format("in.gpkg", "1.gpkg"),
    "buildings, GeoParquet to CSV": BUILDINGS.format("in.parquet", "2.csv"),
    "buildings, .csv.gz to GeoPackage": BUILDINGS.format("in.csv.gz", "3.gpkg"),
    "buildings, GeoJSON to GeoJSON": BUILDINGS.format("in.geojson", "4.geojson"),
}


def make_maps(folder: Path, side: int) -> None:
    """Two tracks with 200 damaged towns, the second shifted by a fraction of a pixel."""
    import numpy as np
    import rasterio
    import xarray as xr
    from affine import Affine
    from odc.geo.geobox import GeoBox

    from dpm.detect.classes import classify
    from dpm.geo.grid import coords_of
    from dpm.products.geotiff import write_map

    random, crs = np.random.default_rng(0), rasterio.CRS.from_epsg(EPSG)
    truth = np.zeros((side, side), np.uint8)
    for row, column, size in random.integers(1, (side, side, side // 80 + 2), (200, 3)):
        truth[row : row + size, column : column + size] = 1
    for name, shift in (("b", 130), ("a", 0)):
        grid = GeoBox(truth.shape, Affine(PIXEL, 0, WEST + shift, 0, -PIXEL, NORTH), crs)
        score = random.standard_normal(truth.shape, np.float32) + 4 * truth
        expected = random.random(truth.shape, np.float32)
        layers = {"score": score, "z_score": score * 1.1, "expected": expected}
        layers |= {"observed": expected**2, "classes": classify(score, expected < 0.2)}
        variables = {key: (("y", "x"), values) for key, values in layers.items()}
        dataset = xr.Dataset(variables, coords_of(grid), {"event": "2024-09-01"})
        write_map(dataset, folder / f"{name}.tif")
    profile = {"crs": crs, "transform": grid.transform, "dtype": "uint8", "tiled": True}
    with rasterio.open(folder / "truth.tif", "w", "GTiff", side, side, 1, **profile) as raster:
        raster.write(truth, 1)


def make_footprints(folder: Path, side: int, count: int) -> None:
    """Rectangles of 8 to 40 m at any angle, in degrees and in no order, and 100 districts."""
    import geopandas as gpd
    import numpy as np
    import shapely

    random, width = np.random.default_rng(1), side * PIXEL
    centres = WEST + 1j * NORTH + width * (random.random(count) - 1j * random.random(count))
    across, along = random.uniform(4, 20, (2, count, 1))
    corners = across * [-1, 1, 1, -1] + 1j * along * [-1, -1, 1, 1]
    corners = centres[:, None] + corners * np.exp(1j * random.uniform(0, np.pi, (count, 1)))
    shapes = shapely.polygons(np.stack([corners.real, corners.imag], axis=-1))
    heights = random.uniform(3, 30, count).round(1)
    frame = gpd.GeoDataFrame({"height": heights}, geometry=shapes, crs=EPSG).to_crs(4326)
    frame.to_file(folder / "in.gpkg", use_arrow=True)
    frame.to_parquet(folder / "in.parquet")
    lines = [
        f'{{"type":"Feature","properties":{{"height":{height}}},"geometry":{shape}}}'
        for height, shape in zip(heights, shapely.to_geojson(frame.geometry.values), strict=True)
    ]
    (folder / "in.csv.gz").write_bytes(gzip.compress("\n".join(lines).encode(), 1))
    collection = f'{{"type":"FeatureCollection","features":[{",".join(lines)}]}}'
    (folder / "in.geojson").write_text(collection)
    x, y = np.mgrid[:10, :10].reshape(2, -1) * width / 10 + [[WEST], [NORTH - width]]
    zones = shapely.box(x, y, x + width / 10, y + width / 10)
    gpd.GeoDataFrame(geometry=zones, crs=EPSG).to_file(folder / "zones.gpkg")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--side", type=int, default=5000, help="pixels across the map")
    parser.add_argument("--footprints", type=int, default=1_000_000)
    parser.add_argument("--only", default="", help="run the steps with this in their name")
    options = parser.parse_args()
    steps = {name: step for name, step in STEPS.items() if options.only in name}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # Made elsewhere, because a child's peak memory starts from its parent's.
        with get_context("spawn").Pool(1) as pool:
            pool.apply(make_maps, (folder, options.side))
            if any("buildings" in step for step in steps):
                pool.apply(make_footprints, (folder, options.side, options.footprints))
        print(f"{options.side}×{options.side} pixels, {options.footprints:,} footprints\n")
        print("| Step | Wall (s) | CPU (s) | Peak memory (MiB) |\n|---|---|---|---|")
        for label, step in steps.items():
            arguments = step.split() if isinstance(step, str) else step
            print(f"| {label} | {cost_of(*arguments, folder=folder)} |", flush=True)


if __name__ == "__main__":
    main()
