import json
from typing import Any

import click

import dpm
from dpm.cli import options
from dpm.cli.options import option


@click.command("evaluate")
@click.argument("damage_map", metavar="MAP")
@option("--truth", "FILE", "A raster (1 damaged, 0 not), or EMS or UNOSAT labels.", required=True)
@option("--mask", "FILE", "Count only non-zero pixels or inside polygons.")
@option(
    "--min-grade",
    ["possible", "damaged", "destroyed"],
    "The least grade that counts as damage. Lesser damage is left out.",
    default="possible",
)
@option("--field", "COLUMN", "The labels' column of grades.")
@option("--plot", "FILE", "Save the precision-recall curve: .png, .svg or .pdf.")
@options.as_json
@options.overwrite
def command(plot: str | None, as_json: bool, overwrite: bool, **settings: Any) -> None:
    """Measure a map against known damage.

    Labels are a file, folder or zip from Copernicus EMS or UNOSAT.
    """
    if plot:
        from dpm.products import plots

        plots.check_chart_path(plot, overwrite=overwrite)
    result = dpm.evaluate_map(**settings)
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
