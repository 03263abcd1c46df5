"""Complex speckle through time, and the coherence estimated from it.

Each look of a pixel is the sum of three circular Gaussian echoes: one from stable scatterers,
one from scatterers that drift between acquisitions, and one that is new each time (thermal
noise, wind, and the day's weather). The event replaces part of the first two.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import xarray as xr

from dpm.core.errors import InputError
from dpm.core.progress import progress
from dpm.core.tiles import Window
from dpm.geo.grid import coords_of
from dpm.simulate.ground import PARCELS, Cover, Ground, make_ground, smoothing_weights
from dpm.simulate.scene import EVENT, Scene
from dpm.sources.dates import PairDates, moments_of
from dpm.stack.pairs import date_coords

STRIP_ROWS = 32
_TILE_COLUMNS = 128  # echoes stay in cache, yet rows are long enough for numpy not to buffer them
_LEVELS = 4096  # far finer than the estimator's noise, and halves the size of the files
_MAX_VALUES_IN_MEMORY = 1 << 31
_YEAR = 365.25

# By Cover: bare, field, forest, water.
_STABLE = np.array([0.55, 0.06, 0.04, 0.0], np.float32)
_DRIFTING = np.array([0.35, 0.78, 0.45, 0.0], np.float32)
_DRIFT_PER_DAY = 1 / np.array([90, 60, 14, 1], np.float32)
_WEATHER_EFFECT = np.array([0.85, 1.0, 0.7, 0.0], np.float32)


class _Echoes(NamedTuple):
    """Per pixel: shares of power, and how fast and how easily they are disturbed."""

    stable: np.ndarray
    drifting: np.ndarray
    drift_per_day: np.ndarray
    weather_effect: np.ndarray


class Radar:
    """Observes one scene from one track."""

    def __init__(self, scene: Scene) -> None:
        self.scene, self.ground = scene, make_ground(scene)
        self.dates, self.links = scene.acquisitions(), scene.links()
        moments = moments_of(self.dates)
        self.pairs = [PairDates(moments[start], moments[end]) for start, end in self.links]
        self._days = (self.dates - EVENT).astype(int)
        self._first_after = int(np.argmax(self._days > 0))
        self._crop_drift = _crop_drift(scene, self._days)
        random = scene.random("orbit", scene.track)
        self._baselines = random.normal(0, 55, len(self.dates))
        self._down, self._across = (smoothing_weights(length, 110) for length in scene.size)
        knots = (len(self.dates), self._down.shape[1], self._across.shape[1])
        self._clouds = random.standard_normal(knots, np.float32)
        wet = random.random(len(self.dates)) < 0.2 + 0.12 * _season(self._days, peak=130)
        self._rain = random.exponential(np.where(wet, 0.2, 0.025)).astype(np.float32)
        self._rain[self._first_after] = 0.75 if scene.storm else 0.025
        # Drawing normals would take most of the time, so echoes are cut from one long draw.
        self._noise = random.standard_normal(1 << 22, np.float32)

    def strips(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield rows of the scene and their coherence (pair, row, column), top to bottom."""
        rows, columns = self.scene.size
        tops = range(0, rows, STRIP_ROWS)
        with progress("Simulating", len(tops)) as advance:
            for top in tops:
                band = slice(top, min(top + STRIP_ROWS, rows))
                strip = np.empty((len(self.links), band.stop - top, columns), np.float32)
                for left in range(0, columns, _TILE_COLUMNS):
                    across = slice(left, left + _TILE_COLUMNS)
                    tile = strip[:, :, across]
                    tile[:] = self._coherence((band, across)).reshape(tile.shape)
                if self.scene.gaps:
                    self._lose_bursts(strip, band)
                yield band, strip
                advance()

    def _coherence(self, window: Window) -> np.ndarray:
        """The sample coherence over looks, as (pair, pixel)."""
        # Looks lie at different heights, so a baseline turns their phases apart.
        phase_per_metre = np.linspace(-1, 1, self.scene.looks) / 280
        recent: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        estimates = []
        for end, image in enumerate(self._images(window)):
            parts = image.view(np.float32)
            squares = np.einsum("lp,lp->p", parts, parts)
            power = squares[::2] + squares[1::2]
            for start, (conjugate, earlier_power) in recent.items():
                turn = np.exp(
                    1j * phase_per_metre * (self._baselines[end] - self._baselines[start])
                )
                product = turn.astype(np.complex64) @ (image * conjugate)
                estimates.append(np.abs(product) / np.sqrt(power * earlier_power))
            recent[end] = image.conj(), power
            recent.pop(end - 1 - self.scene.network, None)
        return np.clip(np.rint(np.stack(estimates) * _LEVELS), 1, _LEVELS) / _LEVELS

    def _images(self, window: Window) -> Iterator[np.ndarray]:
        """Yield each acquisition as complex (look, pixel)."""
        echoes = _echoes(self.ground, window)
        random = self.scene.random("speckle", self.scene.track, window[0].start, window[1].start)
        shape = (self.scene.looks, 2 * len(echoes.stable))
        size = shape[0] * shape[1]
        # Distinct offsets, so that no look of a pixel meets the same draw twice.
        offsets = iter(random.choice(len(self._noise) - size, 2 * len(self.dates) + 4, False))

        def draw() -> np.ndarray:
            offset = next(offsets)
            return self._noise[offset : offset + size].reshape(shape)

        def renew(echo: np.ndarray, kept: np.ndarray) -> np.ndarray:
            return echo * kept.repeat(2) + draw() * np.sqrt(1 - kept**2).repeat(2)

        stable, drifting = draw(), draw()
        steps = zip(self._kept(echoes, window), self._calm(echoes, window), strict=True)
        for index, (kept, calm) in enumerate(steps):
            if index == self._first_after:
                intact = 1 - self.ground.loss[window].ravel()
                stable, kept = renew(stable, intact), kept * intact
            drifting = renew(drifting, kept)
            image = stable * np.sqrt(calm * echoes.stable).repeat(2)
            image += drifting * np.sqrt(calm * echoes.drifting).repeat(2)
            image += draw() * np.sqrt(1 - calm * (echoes.stable + echoes.drifting)).repeat(2)
            yield image.view(np.complex64)

    def _kept(self, echoes: _Echoes, window: Window) -> np.ndarray:
        """Correlation of the drifting echo with the acquisition before, as (date, pixel)."""
        elapsed = np.diff(self._days, prepend=self._days[0])
        growth = elapsed * (1 + 0.5 * _season(self._days - elapsed / 2, peak=-80))
        farmed = (self.ground.cover[window] == Cover.FIELD) & (self.ground.buildings[window] == 0)
        crops = self._crop_drift[:, self.ground.parcel[window].ravel()] * farmed.ravel()
        drift = growth.astype(np.float32)[:, None] * echoes.drift_per_day + crops
        return np.exp(-np.minimum(drift, 20))

    def _calm(self, echoes: _Echoes, window: Window) -> np.ndarray:
        """Share of the coherent power that each day's weather leaves, as (date, pixel)."""
        clouds = self._down[window[0]] @ self._clouds @ self._across[window[1]].T
        rain = self._rain[:, None] * (1 + 0.7 * np.tanh(clouds.reshape(len(clouds), -1)))
        return np.exp(-2 * rain * echoes.weather_effect)

    def _lose_bursts(self, strip: np.ndarray, band: slice) -> None:
        """Blank a slanting strip in the pairs of some pre-event acquisitions."""
        random, (rows, columns) = self.scene.random("bursts", self.scene.track), self.scene.size
        along = (np.arange(band.start, band.stop)[:, None] + 0.2 * np.arange(columns)) / rows
        candidates = max(self._first_after - 1, 0)
        for date in random.permutation(candidates)[: -(-candidates // 8)]:
            missing = np.abs(along - random.uniform(0.1, 0.9)) < random.uniform(0.05, 0.12)
            for index, link in enumerate(self.links):
                if date in link:
                    strip[index, missing] = np.nan


def _season(days: np.ndarray, *, peak: float) -> np.ndarray:
    return np.cos(2 * np.pi * (days - peak) / _YEAR)


def _crop_drift(scene: Scene, days: np.ndarray) -> np.ndarray:
    """Decorrelation from growth, harvest and ploughing up to each date, as (date, parcel)."""
    random = scene.random("crops")
    harvest = random.normal(-25, 45, PARCELS)
    ploughing = harvest + random.uniform(20, 170, PARCELS)
    lushness = random.uniform(0.01, 0.1, PARCELS)
    end = days[:, None]
    start = np.append(days[0], days[:-1])[:, None]
    canopy = np.maximum(_season((start + end) / 2 - harvest, peak=-45), 0) ** 2
    drift = (end - start) * lushness * canopy
    for work in (harvest, ploughing):
        drift += 2.5 * ((end - work) // _YEAR - (start - work) // _YEAR)
    return drift.astype(np.float32)


def _echoes(ground: Ground, window: Window) -> _Echoes:
    """Mix buildings with the ground between them."""
    cover, built, vigour = (
        layer[window].ravel() for layer in (ground.cover, ground.buildings, ground.vigour)
    )
    firmness = 1 - 0.12 * (1 + np.tanh(vigour))

    def mixed(buildings: float, natural: np.ndarray) -> np.ndarray:
        return built * buildings + (1 - built) * natural[cover]

    return _Echoes(
        stable=mixed(0.9, _STABLE) * firmness,
        drifting=mixed(0.07, _DRIFTING) + mixed(0.9, _STABLE) * (1 - firmness) / 2,
        drift_per_day=mixed(1 / 60, _DRIFT_PER_DAY) * np.exp(0.3 * vigour),
        weather_effect=mixed(0.12, _WEATHER_EFFECT),
    )


def simulate(scene: Scene) -> xr.Dataset:
    """Return the scene as a stack in memory.

    Beside ``coherence(pair, y, x)`` it holds the boolean layers ``truth`` (damaged) and
    ``built`` (built up), and the date of the event in ``attrs["event"]``.
    """
    shape = (len(scene.links()), *scene.size)
    if np.prod(shape) > _MAX_VALUES_IN_MEMORY:
        raise InputError(f"A stack of shape {shape} is over 8 GiB. Use write_scene instead.")
    radar, coherence = Radar(scene), np.empty(shape, np.float32)
    for band, strip in radar.strips():
        coherence[:, band] = strip
    return xr.Dataset(
        {
            "coherence": (("pair", "y", "x"), coherence),
            "truth": (("y", "x"), radar.ground.truth),
            "built": (("y", "x"), radar.ground.built),
        },
        coords_of(scene.grid) | date_coords(radar.pairs),
        {"event": str(EVENT)},
    )
