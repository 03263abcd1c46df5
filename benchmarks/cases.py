"""Scenes with known damage, for the accuracy benchmarks."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from pathlib import Path

import numpy as np
import rasterio
import xarray as xr

import dpm
from dpm.detect.evaluation import evaluate
from dpm.simulate import Scene, simulate

RANKED = ("arid", "farmland", "storm", "gappy", "short")

# None of these was used in choosing the score's constants.
_FRESH = {
    "arid": Scene(landscape="arid", pairs=45, looks=24, damage=0.08),
    "farmland": Scene(landscape="farmland", pairs=35, looks=12, landslide=True),
    "storm": Scene(storm=True, pairs=55, looks=20),
    "gappy": Scene(gaps=True, pairs=25, network=1),
    "short": Scene(pairs=8, looks=30),
    "razed": Scene(landscape="city", damage=0.75, pairs=36),
    "quiet": Scene(damage=0, pairs=42),
    "quiet-storm": Scene(damage=0, storm=True, pairs=42),
}


@dataclass
class Case:
    stack: xr.Dataset
    event: str
    truth: np.ndarray | None = None

    @cached_property
    def model(self) -> dpm.Model:
        return dpm.train(self.stack, event=self.event)

    def map(self, method: str = "gru") -> xr.Dataset:
        model = self.model if method == "gru" else None
        return dpm.generate_map(self.stack, model, event=self.event, method=method)

    def pr_auc(self, score: xr.DataArray) -> float:
        return evaluate(score.values, self.truth).pr_auc

    def flagged(self, result: xr.Dataset, threshold: float, *, damaged: bool = False) -> float:
        """The share of undamaged, or of damaged, pixels above a threshold."""
        score = result["score"].values
        score = score if self.truth is None else score[self.truth == damaged]
        return float(np.mean(score[np.isfinite(score)] > threshold))


def reference_cases(folder: Path) -> dict[str, Case]:
    """Each subfolder holds coherence/, event.txt and truth.tif."""
    cases = {}
    for name in _FRESH:
        with rasterio.open(folder / name / "truth.tif") as file:
            truth = file.read(1) > 0
        event = (folder / name / "event.txt").read_text().strip()
        cases[name] = Case(dpm.build_stack(folder / name / "coherence"), event, truth)
    return cases


def first_storms(seed: int = 2000) -> list[Case]:
    """Undamaged scenes whose storm follows a history too short to hold one like it."""
    scenes = [
        Scene(
            size=(192, 192), landscape=landscape, pairs=pairs, storm=True, damage=0, seed=seed + i
        )
        for i, (landscape, pairs) in enumerate(product(("mixed", "arid", "city"), (8, 20)))
    ]
    return [Case(stack, stack.attrs["event"]) for stack in map(simulate, scenes)]


def fresh_cases(seed: int) -> dict[str, Case]:
    stacks = {
        name: simulate(replace(scene, seed=seed + index))
        for index, (name, scene) in enumerate(_FRESH.items())
    }
    return {
        name: Case(stack, stack.attrs["event"], stack["truth"].values > 0)
        for name, stack in stacks.items()
    }
