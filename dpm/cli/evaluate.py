import json
from typing import Any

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
def command(plot: str | None, as_json: bool, overwrite: bool, **settings: Any) -> None:
    """Measure a map against known damage."""
    from dpm.pipeline.evaluate import evaluate_map

    if plot:
        from dpm.products import plots

        plots.check_chart_path(plot, overwrite=overwrite)
    result = evaluate_map(**settings)
    if plot:
        plots.save_chart(plots.precision_recall_chart(result), plot, overwrite=overwrite)
    click.echo(json.dumps(result.as_dict(), indent=2) if as_json else _describe(result))


def _describe(result: Any) -> str:
    lines = [
        f"PR AUC      {result.pr_auc:.4f}",
        f"ROC AUC     {result.roc_auc:.4f}",
        f"Best F1     {result.best_f1:.4f} at score >= {result.best_f1_threshold:.2f}",
        f"Best F0.5   {result.best_f05:.4f} at score >= {result.best_f05_threshold:.2f}",
        f"Prevalence  {result.prevalence:.4f} ({result.damaged:,} of {result.pixels:,} pixels)",
        "",
        "At least     Score >     Flagged  Precision  Recall  False alarms",
    ]
    for name, row in result.classes.items():
        precision = "-" if row.precision is None else f"{row.precision:.3f}"
        lines.append(
            f"{name.replace('_', ' '):<12}{row.threshold:>8}{row.flagged:>12,}{precision:>11}"
            f"{row.recall:>8.3f}{row.false_alarm_rate:>14.3%}"
        )
    if result.damaged_without_score:
        lines.append(f"\n{result.damaged_without_score:,} damaged pixels have no score: left out.")
    return "\n".join(lines)
