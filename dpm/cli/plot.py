from typing import Any

import click

import dpm
from dpm.cli import options
from dpm.cli.options import option


def _lon_lat(context: click.Context, option: click.Parameter, text: str) -> tuple[float, float]:
    try:
        lon, lat = map(float, text.replace("−", "-").replace(",", " ").split())
    except ValueError:
        raise click.BadParameter(f"{text!r} is not LON,LAT in degrees, as -91.5,-0.4.") from None
    if not (abs(lon) <= 360 and abs(lat) <= 90):
        raise click.BadParameter(f"{text!r} is off the globe. Give degrees, longitude first.")
    return lon, lat


@click.command("plot")
@click.argument("stack")
@option("--model", "FILE", "The trained forecaster.", required=True)
@option("--at", "LON,LAT", "The place, in degrees.", required=True, callback=_lon_lat)
@options.event
@options.output("The chart: .png, .svg or .pdf.")
@options.overwrite
def command(at: tuple[float, float], output: str, overwrite: bool, **settings: Any) -> None:
    """Chart one pixel's history against its forecast."""
    from dpm.products import plots

    plots.check_chart_path(output, overwrite=overwrite)
    series = dpm.pixel_series(lon=at[0], lat=at[1], **settings)
    plots.save_chart(plots.pixel_chart(series), output, overwrite=overwrite)
    click.echo(plots.describe_event(series))
