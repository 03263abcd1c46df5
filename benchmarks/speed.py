"""Time whole dpm processes on simulated scenes, beside the baseline.

    python benchmarks/speed.py DATA [map] [methods] [run] [history]

DATA is a folder for the scenes, which are simulated once and kept. run needs 12 GB there, and
history 12 GB more.
"""

import shutil
import subprocess
import sys
import tempfile
from datetime import date, timedelta
from pathlib import Path

import click
from processes import Cost, cost_of

EVENT = ("--event", "2024-09-01")
PAIRS = 61
SIDE = 2048
FRAME = 5000


def dpm(*arguments: object) -> Cost:
    return cost_of("-m", "dpm", *arguments)


def scene(data: Path, side: int) -> Path:
    if not (data / str(side)).exists():
        dpm("simulate", "-o", data / str(side), "--size", side, "--pairs", PAIRS)
    return data / str(side) / "coherence"


def rate_from(program: str) -> float:
    return float(
        subprocess.check_output([sys.executable, "-c", program], cwd=Path(__file__).parent)
    )


def row(label: str, cost: Cost, note: str = "") -> None:
    click.echo(f"| {label} | {cost} | {note} |")


def time_map(data: Path, work: Path) -> None:
    stack, model = work / "stack.zarr", work / "model.safetensors"
    row("--help", min(dpm("--help") for _ in range(3)))
    row(f"build-stack, {SIDE}²", dpm("build-stack", scene(data, SIDE), "-o", stack))
    row(f"train, {SIDE}²", dpm("train", stack, *EVENT, "-o", model))
    arguments = (
        "generate-map",
        stack,
        "--model",
        model,
        *EVENT,
        "-o",
        work / "a.tif",
        "--overwrite",
    )
    cost = min(dpm(*arguments) for _ in range(3))
    baseline = rate_from("from baseline import *; print(baseline_rate())")
    kernel = rate_from(
        "from forecast import *; from dpm import load_model;"
        f"print(forecast_rate(load_model({str(model)!r}), 'cpu', 32768))"
    )
    rate = SIDE**2 / cost.wall
    row(
        f"generate-map, {SIDE}²",
        cost,
        f"{rate:,.0f} pixels/s: {rate / baseline:.0f} times the baseline's {baseline:,.0f}, "
        f"{rate / kernel:.0%} of the kernel's {kernel:,.0f}",
    )
    call = f"import dpm; dpm.generate_map({str(stack)!r}, {str(model)!r}, event={EVENT[1]!r})"
    row(f"dpm.generate_map in memory, {SIDE}²", cost_of("-c", call))


def time_methods(data: Path, work: Path) -> None:
    stack, town, model = work / "stack.zarr", work / "town.zarr", work / "paper.safetensors"
    dpm("build-stack", scene(data, SIDE), "-o", stack)
    for method in ("ccd", "history", "vae"):
        cost = dpm("generate-map", stack, "--method", method, *EVENT, "-o", work / f"{method}.tif")
        row(f"generate-map --method {method}, {SIDE}²", cost)
    dpm("build-stack", scene(data, 256), "-o", town)
    dpm("train", town, *EVENT, "--preset", "paper", "--epochs", 1, "--pixels", 512, "-o", model)
    cost = dpm("generate-map", town, "--model", model, *EVENT, "-o", work / "paper.tif")
    row("generate-map with the paper's network, 256²", cost)


def time_run(data: Path, work: Path) -> None:
    for side in (256, round(FRAME / 10**0.5), FRAME):
        row(f"run, {side}²", dpm("run", scene(data, side), *EVENT, "-o", work / "out"))
        shutil.rmtree(work / "out")


def time_history(data: Path, work: Path) -> None:
    """The frame's pre-event files, repeated under earlier dates until there are 200."""
    *before, event = sorted(scene(data, FRAME).iterdir())
    (work / "in").mkdir()
    (work / "in" / event.name).symlink_to(event)
    for age in range(200):
        end = date.fromisoformat(event.name[:8]) - timedelta(12 * age)
        name = f"{end - timedelta(12):%Y%m%d}_{end:%Y%m%d}.tif"
        (work / "in" / name).symlink_to(before[-1 - age % len(before)])
    row(
        f"run, {FRAME}² with 200 earlier pairs", dpm("run", work / "in", *EVENT, "-o", work / "out")
    )


PARTS = {"map": time_map, "methods": time_methods, "run": time_run, "history": time_history}


@click.command(help=__doc__)
@click.argument("data", type=click.Path(file_okay=False, resolve_path=True, path_type=Path))
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
def main(data: Path, parts: tuple[str, ...]) -> None:
    data.mkdir(parents=True, exist_ok=True)
    click.echo("| Step | Wall (s) | CPU (s) | Peak memory (MiB) | |\n|---|---|---|---|---|")
    for part in parts or PARTS:
        with tempfile.TemporaryDirectory(dir=data) as work:
            PARTS[part](data, Path(work))


if __name__ == "__main__":
    main()
