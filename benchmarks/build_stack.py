"""Time ``dpm build-stack`` against only decoding the same GeoTIFFs on all cores.

    python benchmarks/build_stack.py FOLDER

Both run as whole processes, in turn. The stack goes to the temporary folder (see TMPDIR).
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import click

DECODE = """
import os, sys, rasterio
from concurrent.futures import ThreadPoolExecutor

def decode(path):
    with rasterio.open(path) as file:
        file.read(1)

with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
    list(pool.map(decode, sys.argv[1:]))
"""


class Cost(NamedTuple):
    wall: float
    cpu: float
    mebibytes: float


def cost_of(*arguments: str | Path) -> Cost:
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], stderr=subprocess.PIPE, text=True)
    messages = process.stderr.read() if process.stderr else ""
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise click.ClickException(messages)
    wall = time.perf_counter() - started
    return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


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
