"""Time ``dpm build-stack`` against only decoding the same GeoTIFFs on all cores.

    python benchmarks/build_stack.py FOLDER

Both run as whole processes, in turn. The stack goes to the temporary folder (see TMPDIR).
"""

import os
import tempfile
from pathlib import Path

import click
from processes import cost_of

DECODE = """
import os, sys, rasterio
from concurrent.futures import ThreadPoolExecutor

def decode(path):
    with rasterio.open(path) as file:
        file.read(1)

with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
    list(pool.map(decode, sys.argv[1:]))
"""


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--repeats", default=3, show_default=True, help="The fastest run of each counts.")
def main(folder: Path, repeats: int) -> None:
    files = sorted(path for path in folder.rglob("*") if path.suffix.lower() in (".tif", ".tiff"))
    decodes, builds = [], []
    for _ in range(repeats):
        decodes.append(cost_of("-c", DECODE, *files))
        with tempfile.TemporaryDirectory() as scratch:
            builds.append(cost_of("-m", "dpm", "build-stack", folder, "-o", f"{scratch}/s.zarr"))
    decode, build = min(decodes), min(builds)
    click.echo(f"{len(files)} files on {len(os.sched_getaffinity(0))} cores")
    for name, cost in (("decoding only", decode), ("build-stack", build)):
        click.echo(
            f"{name:<14}{cost.wall:7.2f} s  {cost.cpu:7.2f} s CPU  {cost.mebibytes:6.0f} MiB"
        )
    click.echo(f"{'ratio':<14}{build.wall / decode.wall:7.2f}    {build.cpu / decode.cpu:7.2f}")


if __name__ == "__main__":
    main()
