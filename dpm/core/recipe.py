"""Training settings, kept apart from the loop so that reading them needs no torch."""

import math
from dataclasses import dataclass

from dpm.core.errors import InputError, check_choice

SCHEDULES = ("constant", "one-cycle", "step")
_WARM_UP = 0.1


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How long and how fast to train. ``step`` drops the rate tenfold halfway."""

    epochs: int
    batch_size: int
    learning_rate: float
    schedule: str = "constant"
    clip_norm: float = 10.0

    def __post_init__(self) -> None:
        for name in ("epochs", "batch_size", "learning_rate", "clip_norm"):
            if not 0 < getattr(self, name) < math.inf:
                raise InputError(f"`{name}` must be above zero, not {getattr(self, name)}.")
        check_choice("schedule", self.schedule, SCHEDULES)

    def rate_at(self, done: float) -> float:
        """The learning rate when the fraction ``done`` of all steps has been taken."""
        if self.schedule == "step":
            return self.learning_rate * (1.0 if done < 0.5 else 0.1)
        if self.schedule == "one-cycle":
            rising = 0.04 + 0.96 * done / _WARM_UP
            falling = math.cos(math.pi / 2 * (done - _WARM_UP) / (1 - _WARM_UP)) ** 2
            return self.learning_rate * (rising if done < _WARM_UP else falling)
        return self.learning_rate
