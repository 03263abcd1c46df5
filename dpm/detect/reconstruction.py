"""The VAE's second opinion: how poorly it explains a pair."""

from dataclasses import dataclass, replace

import numpy as np

from dpm.detect.evidence import Fields
from dpm.detect.hindcast import Plan, Target
from dpm.detect.methods import Method, Origin, linear_fields
from dpm.vae.coherence import BEFORE, HALO, CoherenceVae, explain, train_on_patches


@dataclass(frozen=True)
class Reconstruction(Method):
    """Without a ``model``, one is trained on the pre-event pairs of the scene's sample."""

    model: CoherenceVae | None
    device: str
    seed: int

    forecast_halo = HALO
    memory = BEFORE
    needs_fitting = True

    def fitted(self, cells: np.ndarray, plan: Plan, event: Target) -> "Method":
        if self.model is not None:
            return self
        history = cells[:, : event.seen]
        return replace(self, model=train_on_patches(history, device=self.device, seed=self.seed))

    def forecast(self, coherence: np.ndarray, plan: Plan, origin: Origin) -> list[Fields]:
        assert self.model is not None
        results = []
        for target in plan.targets:
            observed = target.observed(coherence)
            expected, std = explain(
                self.model, coherence[: target.seen], observed, origin=origin, device=self.device
            )
            results.append(linear_fields(expected, std, observed))
        return results
