"""False alarms, an eruption and forecast error, on real Sentinel-1 coherence.

    python benchmarks/real_data.py FOLDER

FOLDER holds gamma-mexico-city (PyRate's test data, Geoscience Australia) and licsar-galapagos
(COMET LiCSAR frame 106A_09048_000909, January to March 2024).
"""

from pathlib import Path

import click
import numpy as np
import xarray as xr
from cases import Case

import dpm
from dpm.stack.pairs import choose_pairs

# West, south, east, north. No ground survey is involved: the boxes only say where to look.
FERNANDINA = (-91.68, -0.52, -91.37, -0.25)
SUMMIT = (-91.555, -0.400, -91.510, -0.355)
FLOW = (-91.495, -0.453, -91.484, -0.405)
PLAIN_DROP = 0.35


def mexico_city(folder: Path) -> dict[str, Case]:
    """One case for each gap between acquisitions that three or more pairs precede."""
    stack = dpm.build_stack(folder / "gamma-mexico-city")
    ends = stack["end"].values.astype("M8[D]")
    events = [day + 1 for day in np.unique(ends)[:-1] if (ends <= day).sum() >= 3]
    return {str(event): Case(stack, str(event)) for event in events}


def galapagos(folder: Path) -> Case:
    return Case(dpm.build_stack(folder / "licsar-galapagos"), "2024-03-03")


def within(result: xr.Dataset, box: tuple[float, ...]) -> np.ndarray:
    west, south, east, north = box
    x, y = result["x"], result["y"]
    return ((y > south) & (y < north) & (x > west) & (x < east)).values


def history_of(case: Case) -> np.ndarray:
    return case.stack["coherence"].values[list(choose_pairs(case.stack, event=case.event).history)]


def eruption_shares(case: Case, result: xr.Dataset) -> list[float]:
    """Of the summit's and the flow's pixels that plainly lost coherence, the share above 3.09."""
    dropped = history_of(case).mean(axis=0) - result["observed"].values > PLAIN_DROP
    likely = result["score"].values > 3.09
    return [likely[dropped & within(result, box)].mean() for box in (SUMMIT, FLOW)]


def forecast_errors(case: Case, result: xr.Dataset) -> list[float]:
    """Root-mean-square error of the forecast, the last value and the pixel's mean."""
    history = history_of(case)
    guesses = np.stack([result["expected"].values, history[-1], history.mean(axis=0)])
    errors = guesses - result["observed"].values
    return np.sqrt(np.mean(errors[:, np.isfinite(errors).all(axis=0)] ** 2, axis=1)).tolist()


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(folder: Path) -> None:
    click.echo("| Event | Above 3.09 | Error: forecast | last value | mean |")
    eruption, errors = galapagos(folder), []
    for name, case in (mexico_city(folder) | {"Galápagos": eruption}).items():
        result = case.map()
        errors.append(forecast_errors(case, result))
        cells = " | ".join(f"{error:.4f}" for error in errors[-1])
        click.echo(f"| {name} | {case.flagged(result, 3.09):.2%} | {cells} |")
    click.echo(f"Mexico City's mean errors: {np.mean(errors[:-1], axis=0).round(4)}")
    summit, flow = eruption_shares(eruption, result)
    elsewhere = Case(eruption.stack, eruption.event, within(result, FERNANDINA))
    click.echo(
        f"Above 3.09: {summit:.0%} of the summit, {flow:.0%} of the flow and "
        f"{elsewhere.flagged(result, 3.09):.2%} of the other islands."
    )


if __name__ == "__main__":
    main()
