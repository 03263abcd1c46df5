import click

from dpm.cli import options


@click.command("evaluate")
@click.argument("damage_map", metavar="MAP")
@click.option(
    "--truth",
    required=True,
    metavar="FILE",
    help="A raster (1 damaged, 0 not), or Copernicus EMS or UNOSAT labels: a file, folder or zip.",
)
@click.option("--mask", metavar="FILE", help="Count only non-zero pixels or inside polygons.")
@click.option(
    "--min-grade",
    type=click.Choice(["possible", "damaged", "destroyed"]),
    default="possible",
    help="The least grade that counts as damage. Lesser damage is left out.",
)
@click.option("--field", metavar="COLUMN", help="The labels' column of grades.")
@click.option("--plot", metavar="FILE", help="Save the precision-recall curve: .png, .svg or .pdf.")
@options.as_json
@options.overwrite
def command(
    damage_map: str,
    truth: str,
    mask: str | None,
    min_grade: str,
    field: str | None,
    plot: str | None,
    as_json: bool,
    overwrite: bool,
) -> None:
    """Measure a map against known damage."""
    import json

    from dpm.pipeline.evaluate import describe, evaluate_map

    if plot:
        from dpm.products import plots

        plots.check_chart_path(plot, overwrite=overwrite)
    result = evaluate_map(damage_map, truth, mask=mask, min_grade=min_grade, field=field)
    if plot:
        plots.save_chart(plots.precision_recall_chart(result), plot, overwrite=overwrite)
    click.echo(json.dumps(result.as_dict(), indent=2) if as_json else describe(result))
