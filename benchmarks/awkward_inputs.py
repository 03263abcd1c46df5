"""Time dpm on inputs that miss its fastest path.

    python benchmarks/awkward_inputs.py DATA

DATA is the folder of simulated scenes that speed.py keeps.
"""

import tempfile
import zipfile
from multiprocessing import get_context
from pathlib import Path

import click
from speed import EVENT, dpm, row, scene

SIDE = 1581


def lay_out(rasters: Path, work: Path) -> None:
    """The same pairs as HyP3 zips, in radar geometry, and as an island in a frame of sea."""
    import h5py
    import numpy as np
    import rasterio

    files = sorted(rasters.iterdir())
    for name in ("zips", "radar", "island"):
        (work / name).mkdir()
    with h5py.File(work / "radar" / "geometryRadar.h5", "w") as geometry:
        rows, columns = np.indices((SIDE, SIDE)) * 0.0004
        geometry["latitude"] = 38 + rows + 0.2 * columns
        geometry["longitude"] = 31 + columns - 0.2 * rows
    with h5py.File(work / "radar" / "ifgramStack.h5", "w") as cube:
        cube["date"] = np.array([file.stem.split("_") for file in files], "S8")
        coherence = cube.create_dataset("coherence", (len(files), SIDE, SIDE), "f4")
        for index, file in enumerate(files):
            product = f"S1_136231_IW2_{file.stem}_VV_INT80_8E81"
            with zipfile.ZipFile(
                work / "zips" / f"{product}.zip", "w", 8, compresslevel=0
            ) as zipped:
                zipped.write(file, f"{product}/{product}_corr.tif")
            with rasterio.open(file) as source:
                values, profile = source.read(1), source.profile | {"width": 5000, "height": 5000}
            coherence[index] = values
            with rasterio.open(work / "island" / file.name, "w", **profile) as frame:
                frame.write(values[:500, :500], 1, window=((2000, 2500), (2000, 2500)))


@click.command(help=__doc__)
@click.argument("data", type=click.Path(file_okay=False, resolve_path=True, path_type=Path))
def main(data: Path) -> None:
    rasters = scene(data, SIDE)
    with tempfile.TemporaryDirectory(dir=data) as name:
        work = Path(name)
        with get_context("spawn").Pool(1) as pool:  # a child's peak memory starts from ours
            pool.apply(lay_out, (rasters, work))
        dpm("simulate", "-o", work / "small", "--size", 64, "--pairs", 1000)
        builds = {
            f"{SIDE}² GeoTIFFs": [rasters],
            f"{SIDE}² in zips": [work / "zips"],
            f"{SIDE}² reprojected": [rasters, "--crs", "EPSG:4326"],
            "1,000 files of 64²": [work / "small" / "coherence"],
        }
        for index, (label, arguments) in enumerate(builds.items()):
            row(
                f"build-stack, {label}",
                dpm("build-stack", *arguments, "-o", work / f"{index}.zarr"),
            )
        for label, folder in (
            (f"{SIDE}² in radar geometry", "radar"),
            ("5000², 99% sea", "island"),
        ):
            row(f"run, {label}", dpm("run", work / folder, *EVENT, "-o", work / f"{folder}-out"))


if __name__ == "__main__":
    main()
