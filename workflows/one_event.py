"""Map one event and rank its buildings.

    python workflows/one_event.py [RASTERS] [--event TIME] [--footprints FILE] [-o DIR]

With no arguments it runs on the simulated sample data.
"""

import logging
from pathlib import Path

import click

import dpm

SAMPLE = Path(__file__).parents[1] / "sample_data"


@click.command(help=__doc__)
@click.argument("rasters", required=False)
@click.option("--event", default="2024-09-01", help="ISO date or time of the event.")
@click.option("--footprints", help="A vector file of buildings.")
@click.option("-o", "--output", "out", default="out/one-event", type=click.Path(path_type=Path))
def main(rasters: str | None, event: str, footprints: str | None, out: Path) -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("dpm").setLevel(logging.INFO)
    if rasters is None:
        rasters, footprints = str(SAMPLE / "coherence"), str(SAMPLE / "buildings.geojson")

    damage = dpm.run(rasters, out, event=event)
    click.echo(f"{int((damage['score'] > 3.09).sum()):,} pixels are likely damaged.")
    if footprints:
        dpm.rank_buildings(damage, footprints, out / "buildings.gpkg")
    click.echo(f"Open {out / 'dpm.tif'} in QGIS, or {out / 'report.html'} in a browser.")


if __name__ == "__main__":
    main()
