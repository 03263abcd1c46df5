"""The VAE's second opinion: how poorly it explains a pair."""

from dataclasses import dataclass, replace

import numpy as np

from dpm.detect.evidence import Layers
from dpm.detect.methods import Method, Origin, linear_layers
from dpm.detect.trials import Plan
from dpm.vae.coherence import BEFORE, HALO, CoherenceVae, explain, train_on_patches


@dataclass(frozen=True)
class Reconstruction(Method):
    """Without a ``model``, one is trained on the pre-event pairs of the scene's sample."""

    model: CoherenceVae | None
    device: str
    seed: int

    forecast_halo = HALO
    memory = BEFORE

    def prepared(self, cells: np.ndarray, plan: Plan) -> "Method":
        if self.model is not None:
            return self
        history = cells[:, : plan.trials[-1].seen]
        return replace(self, model=train_on_patches(history, device=self.device, seed=self.seed))

    def forecast(self, coherence: np.ndarray, plan: Plan, origin: Origin) -> list[Layers]:
        assert self.model is not None
        results = []
        for trial in plan.trials:
            observed = trial.observed(coherence)
            expected, spread = explain(
                self.model, coherence[: trial.seen], observed, origin=origin, device=self.device
            )
            results.append(linear_layers(expected, spread, observed))
        return results
