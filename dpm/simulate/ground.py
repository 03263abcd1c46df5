"""Land cover, towns and damage: everything that all tracks see alike."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from dpm.simulate.scene import LANDSCAPES, Scene

PARCELS = 4096
BUILT_UP = 0.25
"""Buildings return at least this share of the power in a built-up pixel."""


class Cover(IntEnum):
    """The natural ground, which also lies between buildings."""

    BARE = 0
    FIELD = 1
    FOREST = 2
    WATER = 3


@dataclass(frozen=True)
class Ground:
    """Layers on the scene's grid."""

    cover: np.ndarray
    parcel: np.ndarray
    """Which of the ``PARCELS`` crop calendars a field follows."""
    buildings: np.ndarray
    """Share of the returned power that comes from buildings."""
    vigour: np.ndarray
    """Standard normal: how lush, and so how changeable, the ground is for its cover."""
    loss: np.ndarray
    """Share of coherence that the event destroys."""

    @property
    def built(self) -> np.ndarray:
        return self.buildings >= BUILT_UP

    @property
    def truth(self) -> np.ndarray:
        return self.loss > 0


def make_ground(scene: Scene) -> Ground:
    """Lay out the scene and damage it."""
    parcel = _parcels(scene)
    cover = _cover(scene, parcel)
    buildings = _towns(scene, cover)
    random = scene.random("vigour")
    vigour = 0.7 * smooth_noise(random, scene.size, 5)
    vigour += 0.7 * random.standard_normal(scene.size, np.float32)
    loss = _damage(scene, buildings)
    if scene.landslide:
        loss[_landslide(scene, (buildings < BUILT_UP) & (cover != Cover.WATER), cover)] = 0.92
    return Ground(cover, parcel, buildings, vigour, loss)


def smoothing_weights(length: int, scale: float) -> np.ndarray:
    """Weights (pixels, knots) that spread white noise on knots ``scale`` pixels apart."""
    knots = np.arange(-2, length / scale + 3, dtype=np.float32)
    distance = np.abs(np.arange(length, dtype=np.float32)[:, None] / scale - knots)
    weights = np.exp(-(np.minimum(distance, 4) ** 2))
    return weights / np.linalg.norm(weights, axis=1, keepdims=True)


def smooth_noise(random: np.random.Generator, shape: tuple[int, int], scale: float) -> np.ndarray:
    """A standard normal field with features about ``scale`` pixels across."""
    down, across = (smoothing_weights(length, scale) for length in shape)
    return down @ random.standard_normal((down.shape[1], across.shape[1]), np.float32) @ across.T


def _axes(scene: Scene) -> tuple[np.ndarray, np.ndarray]:
    rows, columns = (np.arange(length, dtype=np.float32) for length in scene.size)
    return rows[:, None], columns


def _level(field: np.ndarray, share_below: float) -> float:
    return float(np.quantile(field.ravel()[:: 1 + field.size // 250_000], share_below))


def _parcels(scene: Scene) -> np.ndarray:
    """Gently bending strips of land, each cut into fields of its own width."""
    random = scene.random("parcels")
    (y, x), tilt = _axes(scene), random.uniform(-0.6, 0.6)
    strip = ((y + tilt * x + 5 * smooth_noise(random, scene.size, 60)) // 9).astype(np.int16) % 256
    width, shift = random.uniform((6, 0), (18, 100), (256, 2)).astype(np.float32).T
    field = ((x - tilt * y + shift[strip]) // width[strip]).astype(np.int16) % 256
    return random.integers(PARCELS, size=(256, 256), dtype=np.uint16)[strip, field]


def _cover(scene: Scene, parcel: np.ndarray) -> np.ndarray:
    random, shares = scene.random("cover"), LANDSCAPES[scene.landscape]
    wetness = smooth_noise(random, scene.size, 36)
    wetness += 0.25 * smooth_noise(random, scene.size, 7)
    wetness += 0.2 * random.standard_normal(PARCELS, np.float32)[parcel]
    cover = np.full(scene.size, Cover.FOREST, np.uint8)
    cover[wetness <= _level(wetness, min(1, shares.bare + shares.fields))] = Cover.FIELD
    cover[wetness <= _level(wetness, shares.bare)] = Cover.BARE
    if min(scene.size) >= 32:  # a river would drown a smaller scene
        (y, x), columns = _axes(scene), scene.size[1]
        bends = sum(size / 5 * smooth_noise(random, (len(y), 1), size) for size in (14, 60))
        course = columns * random.uniform(0.3, 0.7) + random.uniform(-0.4, 0.4) * (y - y.mean())
        cover[np.abs(x - (course + bends).astype(np.float32)) < 2] = Cover.WATER
    return cover


def _towns(scene: Scene, cover: np.ndarray) -> np.ndarray:
    """A central town and outlying villages: dense cores, ragged edges and lone farms."""
    random, (y, x) = scene.random("towns"), _axes(scene)
    radius = min(0.2 * max(scene.size), 60)
    appeal = 0.6 * smooth_noise(random, scene.size, 16)
    appeal += 0.3 * smooth_noise(random, scene.size, 4)
    appeal += (
        3 * np.exp(-(((y - y.mean()) / radius) ** 2)) * np.exp(-(((x - x.mean()) / radius) ** 2))
    )
    appeal -= _level(appeal, 1 - LANDSCAPES[scene.landscape].town)
    density = np.where(appeal > -0.15, np.clip(0.55 + 1.2 * appeal, 0, 0.97), 0)
    plot = random.random(scene.size, np.float32)
    density *= 1 - 0.8 * plot**4  # gardens, yards and roads make mixed pixels
    density[plot < 0.003] = 0.55
    density[cover == Cover.WATER] = 0
    return density


def _damage(scene: Scene, buildings: np.ndarray) -> np.ndarray:
    """Whole blocks and lone pixels, likelier where the shaking is strong."""
    random = scene.random("damage")
    rows, columns = np.nonzero(buildings >= BUILT_UP)
    shaking = smooth_noise(random, scene.size, 20)[rows, columns]
    block = (rows // 4 % 512, (columns + 2 * (rows // 4)) // 5 % 512)
    frailty = random.standard_normal((512, 512))[block]
    own = random.standard_normal(len(rows))
    risk = 0.7 * shaking + np.maximum(frailty + 0.3 * own, 2.2 * own - 3.3)
    hit = np.argsort(-risk)[: int(np.ceil(scene.damage * len(rows)))]
    severity = random.uniform(0.25, 0.9, (512, 512))[block] + random.normal(0, 0.1, len(rows))
    loss = np.zeros(scene.size, np.float32)
    where = rows[hit], columns[hit]
    # Buildings hold more of a pixel's coherence than of its power.
    loss[where] = np.clip(severity[hit], 0.15, 0.97) * np.sqrt(buildings[where])
    return loss


def _landslide(scene: Scene, natural: np.ndarray, cover: np.ndarray) -> np.ndarray:
    """A tongue of debris that starts on bare ground, if there is any."""
    random, (y, x) = scene.random("landslide"), _axes(scene)
    bare = natural & (cover == Cover.BARE)
    sites = np.flatnonzero(bare if bare.any() else natural)
    if not len(sites):
        return natural
    row, column = divmod(int(random.choice(sites)), scene.size[1])
    length, drift = min(max(scene.size) / 8, 40), random.uniform(-0.7, 0.7)
    along, across = (y - row) / length, (x - column - drift * (y - row)) / length
    return natural & (along**2 + (4 * across + 0.5 * np.sin(4 * along)) ** 2 < 1)
