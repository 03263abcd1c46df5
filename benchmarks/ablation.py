"""What each part of the default score adds: the score again, with that part switched off.

    python benchmarks/ablation.py [--scenes FOLDER] [--real FOLDER]

--real adds the columns that need real coherence; see real_data.py.
"""

from pathlib import Path
from typing import Any
from unittest.mock import patch

import click
import numpy as np
from cases import RANKED, fresh_cases, reference_cases
from real_data import eruption_shares, galapagos, mexico_city

from dpm.detect import evidence, regional, sensitivity
from dpm.detect.hindcast import Calendar
from dpm.detect.methods import Evidence
from dpm.detect.regional import RegionalDecorrelation as Regional

PARTS: dict[str, tuple[Any, str, Any]] = {
    "nothing": (evidence, "HALO", evidence.HALO),
    "regional decorrelation": (Regional, "of", lambda sums: Regional(0 * sums[0])),
    "each pixel's sensitivity": (sensitivity, "HALF_TRUSTED_DATES", 1e9),
    "the limit on it": (regional, "LOCAL_EXCESS", 1e9),
    "its uncertainty": (evidence, "REGIONAL_UNCERTAINTY", 0),
    "the built-up prior": (evidence, "NATURAL_GROUND_ODDS", 1),
    "texture": (evidence, "TEXTURE", 0),
    "neighbours": (evidence, "NEIGHBOURS", 0),
    "district": (evidence, "DISTRICT", 0),
    "severe patches": (evidence, "PATCH_ONSET", 1e3),
    "the simulated null": (Evidence, "simulated_null", lambda *_: []),
    "extra pairs": (Calendar, "no_longer", lambda *_: []),
}


@click.command(help=__doc__)
@click.option("--scenes", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--real", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(scenes: Path | None, real: Path | None) -> None:
    fresh = fresh_cases(1000)
    sets = [reference_cases(scenes), fresh] if scenes else [fresh]
    eruption, quiet_dates = (galapagos(real), mexico_city(real)) if real else (None, {})
    click.echo("For each set: mean PR AUC, razed above 2.33, quiet-storm above 3.09.")
    click.echo("Then the eruption's summit and flow above 3.09, and Mexico City's worst date.")
    for label, switch in PARTS.items():
        cells = []
        with patch.object(*switch):
            for cases in sets:
                razed, storm = cases["razed"], cases["quiet-storm"]
                pr_auc = np.mean([cases[n].pr_auc(cases[n].map()["score"]) for n in RANKED])
                cells += [f"{pr_auc:.3f}", f"{razed.flagged(razed.map(), 2.33, damaged=True):.0%}"]
                cells += [f"{storm.flagged(storm.map(), 3.09):.2%}"]
            if eruption:
                cells += [f"{share:.0%}" for share in eruption_shares(eruption, eruption.map())]
                cells += [f"{max(c.flagged(c.map(), 3.09) for c in quiet_dates.values()):.2%}"]
        click.echo(f"| {label} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
