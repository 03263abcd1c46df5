"""PR AUC, false alarms and recall of every method, on simulated scenes.

    python benchmarks/accuracy.py [--scenes FOLDER] [--seed N]

Without --scenes it simulates fresh ones with dpm's own simulator.
"""

from pathlib import Path

import click
import numpy as np
from cases import RANKED, Case, fresh_cases, reference_cases
from scipy.ndimage import uniform_filter

from dpm.detect.classes import DamageClass


def ranking_row(label: str, values: dict[str, float]) -> str:
    ranked = [values[name] for name in RANKED]
    cells = [*ranked, np.mean(ranked), values["razed"]]
    return f"| {label} | " + " | ".join(f"{value:.3f}" for value in cells)


def tight_crop(case: Case, side: int) -> Case:
    """The most damaged square of a scene, with nothing around it."""
    assert case.truth is not None
    share = uniform_filter(case.truth.astype(float), side, mode="constant")
    top, left = np.subtract(np.unravel_index(share.argmax(), share.shape), side // 2)
    rows, columns = slice(top, top + side), slice(left, left + side)
    return Case(case.stack.isel(y=rows, x=columns), case.event, case.truth[rows, columns])


@click.command(help=__doc__)
@click.option("--scenes", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--seed", default=1000)
@click.option("--method", "methods", multiple=True, default=("gru", "vae", "history", "ccd"))
def main(scenes: Path | None, seed: int, methods: tuple[str, ...]) -> None:
    cases = reference_cases(scenes) if scenes else fresh_cases(seed)
    damaged = [*RANKED, "razed"]
    click.echo(f"| | {' | '.join(RANKED)} | mean | razed | razed > 2.33 | quiet | quiet-storm |")
    for method in methods:
        maps = {name: case.map(method) for name, case in cases.items()}
        for band in ("score", "z_score") if method == "gru" else ("score",):
            line = ranking_row(
                f"{method} {band}", {n: cases[n].pr_auc(maps[n][band]) for n in damaged}
            )
            if band == "score":
                line += f" | {cases['razed'].flagged(maps['razed'], 2.33, damaged=True):.0%}"
                for name in ("quiet", "quiet-storm"):
                    line += f" | {cases[name].flagged(maps[name], 3.09):.2%}"
            click.echo(line + " |")
        if method == "gru":
            for name in damaged:
                case, result = cases[name], maps[name]
                click.echo(
                    f"  {name}: above 3.09 are {case.flagged(result, 3.09, damaged=True):.0%} of "
                    f"damaged and {case.flagged(result, 3.09):.2%} of undamaged pixels"
                )
    for side in (24, 40):
        crop = tight_crop(cases["razed"], side)
        classes = crop.map()["classes"].values[crop.truth]
        click.echo(
            f"A {side}-pixel crop, {np.mean(crop.truth):.0%} destroyed: of its damage, "
            f"{np.mean(classes == DamageClass.NO_CHANGE):.0%} is class 0 and "
            f"{np.mean(classes == DamageClass.CANNOT_TELL):.0%} is cannot tell."
        )


if __name__ == "__main__":
    main()
