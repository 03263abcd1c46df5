from typing import Any

import click

from dpm.cli import options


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
@click.option("--model", required=True, metavar="FILE", help="The trained forecaster.")
@click.option(
    "--at", required=True, metavar="LON,LAT", callback=_lon_lat, help="The place, in degrees."
)
@options.event
@options.output("The chart: .png, .svg or .pdf.")
@options.overwrite
def command(at: tuple[float, float], output: str, overwrite: bool, **settings: Any) -> None:
    """Chart one pixel's history against its forecast."""
    from dpm.pipeline.series import pixel_series
    from dpm.products import plots

    plots.check_chart_path(output, overwrite=overwrite)
    series = pixel_series(lon=at[0], lat=at[1], **settings)
    plots.save_chart(plots.pixel_chart(series), output, overwrite=overwrite)
    click.echo(plots.describe_event(series))
