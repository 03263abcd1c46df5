"""The settings of a simulated scene, and the grid and dates that follow from them."""

from dataclasses import dataclass

import numpy as np
from affine import Affine
from odc.geo.geobox import GeoBox

from dpm.core.errors import InputError, check_choice

EVENT = np.datetime64("2024-09-01")
PIXEL_METRES = 40
REVISIT_DAYS = 12
MAX_SIDE = 10_000
MAX_PAIRS = 1000


@dataclass(frozen=True)
class Landscape:
    """Shares of the scene. Forest takes the natural ground that is neither bare nor farmed."""

    town: float
    bare: float
    fields: float


LANDSCAPES = {
    "mixed": Landscape(town=0.13, bare=0.25, fields=0.5),
    "arid": Landscape(town=0.08, bare=0.92, fields=0.08),
    "farmland": Landscape(town=0.08, bare=0.05, fields=0.83),
    "forest": Landscape(town=0.06, bare=0.1, fields=0.15),
    "city": Landscape(town=0.65, bare=0.3, fields=0.45),
}

_RANGES = {
    "pairs": (1, MAX_PAIRS),
    "pairs_after": (0, MAX_PAIRS),
    "network": (0, 10),
    "looks": (2, 256),
    "damage": (0, 1),
    "seed": (0, 2**32 - 1),
    "track": (0, 10),
}


@dataclass(frozen=True, kw_only=True)
class Scene:
    """What to simulate. Equal scenes give equal data.

    A razed city is ``Scene(landscape="city", damage=0.8)``; ``damage=0`` leaves all intact.
    """

    size: tuple[int, int] = (256, 256)
    """Rows and columns."""
    pairs: int = 30
    """Consecutive pairs, counting the event pair and any after it."""
    seed: int = 0
    track: int = 0
    """Another track sees the same ground and damage on other dates, with other speckle."""
    looks: int = 16
    """Independent samples behind each coherence estimate."""
    landscape: str = "mixed"
    damage: float = 0.12
    """Share of built-up pixels that the event damages."""
    landslide: bool = False
    storm: bool = False
    """Heavy rain or snow on the first acquisition after the event."""
    gaps: bool = False
    """Pairs of 12 to 36 days, missing strips before the event, and a 36-day event pair."""
    network: int = 0
    """Also form pairs that skip up to this many acquisitions."""
    pairs_after: int = 0

    def __post_init__(self) -> None:
        if len(self.size) != 2 or not all(1 <= side <= MAX_SIDE for side in self.size):
            raise InputError(f"size must be rows and columns of 1 to {MAX_SIDE}, not {self.size}.")
        for name, (low, high) in _RANGES.items():
            if not low <= getattr(self, name) <= high:
                raise InputError(f"{name} must be from {low} to {high}, not {getattr(self, name)}.")
        if self.pairs_after >= self.pairs:
            raise InputError(
                f"{self.pairs} pairs cannot hold the event pair and {self.pairs_after} after it. "
                "Ask for more pairs."
            )
        if (count := len(self.links())) > MAX_PAIRS:
            raise InputError(f"This network has {count} pairs. Ask for at most {MAX_PAIRS} in all.")
        check_choice("landscape", self.landscape, LANDSCAPES)

    @property
    def grid(self) -> GeoBox:
        transform = Affine(PIXEL_METRES, 0, 400_000, 0, -PIXEL_METRES, 4_300_000)
        return GeoBox(self.size, transform, "EPSG:32636")

    def random(self, purpose: str, *keys: int) -> np.random.Generator:
        """A stream of its own for each purpose, so that one option never reshuffles the rest."""
        return np.random.default_rng([self.seed, *purpose.encode(), *keys])

    def acquisitions(self) -> np.ndarray:
        """Dates of the acquisitions, oldest first. None falls on the day of the event."""
        event_pair = self.pairs - 1 - self.pairs_after
        cycles = np.ones(self.pairs, int)
        if self.gaps:
            random = self.random("dates", self.track)
            cycles = random.choice([1, 2, 3], self.pairs, p=[0.6, 0.28, 0.12])
            cycles[event_pair] = 3
        days = np.append(0, np.cumsum(cycles)) * REVISIT_DAYS
        lead = 1 + (4 + 3 * self.track) % (REVISIT_DAYS - 1)
        return EVENT + (days - days[event_pair] - lead).astype("timedelta64[D]")

    def links(self) -> list[tuple[int, int]]:
        """Each pair as two indices into the acquisitions, ordered by end and then start."""
        return [
            (start, end)
            for end in range(1, self.pairs + 1)
            for start in range(max(0, end - 1 - self.network), end)
        ]
