"""A VAE of one pair's coherence, given the pairs before it.

The history tells the decoder what each pixel is like. The latent is a coarse grid, which learns
to carry what changes from pair to pair before the event: regional decorrelation, baselines and
harvests. In training the encoder sees blotches of false loss that the decoder must not reproduce,
so that damage is left unexplained. Every layer is a convolution, which lets a network trained on
patches explain a whole tile without seams.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, interpolate, softplus

from dpm.core.devices import resolve_device
from dpm.core.errors import InputError
from dpm.core.training import seeded
from dpm.vae.architecture import Shape
from dpm.vae.objective import Posterior, Vae, gaussian_misfit, per_example, split_posterior
from dpm.vae.settings import Settings
from dpm.vae.training import fit_vae

BEFORE = 16
"""How many of the latest earlier pairs the network uses."""
LATENT_STRIDE = 16
"""Pixels along a side of one cell of the latent grid."""
HALO = 5 * LATENT_STRIDE // 2
"""The margin around a tile beyond which no pixel affects its result."""

_CROP = 2 * LATENT_STRIDE
_EXAMPLES = 3000
_FEATURES = 8
_WIDTH = 16
_MIN_STD = 0.004  # one level of 8-bit coherence
_DEFAULTS = Settings(
    latent=3,
    beta=1.0,
    epochs=4,
    batch_size=16,
    learning_rate=1e-2,
    schedule="one-cycle",
    validation=0.05,
)


class CoherenceVae(Vae):
    """Its examples are (n, features + 1, rows, columns), as :func:`as_examples` makes them."""

    specimen: Tensor

    def __init__(self, shape: Shape, settings: Settings) -> None:
        super().__init__(shape, settings)
        latent = settings.given()["latent"]
        self.latent_shape = (latent, shape[1] // LATENT_STRIDE, shape[2] // LATENT_STRIDE)
        self.evidence = nn.Conv2d(_FEATURES + 1, _WIDTH // 2, 1)
        heads = nn.Conv2d(32, 2 * latent, 1)
        # A narrow posterior at first, or the decoder learns to ignore the latent as noise.
        nn.init.constant_(heads.get_parameter("bias")[latent:], -6)
        self.encoder = nn.Sequential(nn.Conv2d(_WIDTH, 32, 3, padding=1), nn.SiLU(), heads)
        self.conditions = nn.Sequential(
            nn.Conv2d(latent, 32, 1), nn.SiLU(), nn.Conv2d(32, _WIDTH, 1)
        )
        self.ground = nn.Conv2d(_FEATURES, _WIDTH, 3, padding=1)
        self.decoder = nn.Sequential(
            nn.ReLU(inplace=True),
            nn.Conv2d(_WIDTH, _WIDTH, 1),
            nn.ReLU(inplace=True),
            nn.Conv2d(_WIDTH, 2, 1),
        )
        # One training example, whose history is the ground on which samples are drawn.
        self.register_buffer("specimen", torch.zeros(1, _FEATURES + 1, *shape[1:]))
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def encode(self, examples: Tensor) -> Posterior:
        observed = self.observed(examples)
        change = (_blotched(observed) if self.training else observed) - _usual(examples)
        present, change = ~change.isnan(), 10 * change.nan_to_num()
        seen = _channels_last(torch.cat([examples[:, :_FEATURES], change / 2], dim=1))
        # Each channel averages the change over its own kind of ground within a cell.
        weights = torch.sigmoid(self.evidence(seen)) * present
        total = avg_pool2d(weights, LATENT_STRIDE)
        evidence = torch.cat(
            [avg_pool2d(weights * change, LATENT_STRIDE) / (total + 0.02), total], dim=1
        )
        return split_posterior(self.encoder(evidence))

    def decode(self, latent: Tensor, examples: Tensor | None = None) -> Tensor:
        """The mean and the standard deviation of coherence, as two channels."""
        examples = self.specimen if examples is None else examples
        conditions = interpolate(
            self.conditions(latent), scale_factor=LATENT_STRIDE, mode="bilinear"
        )
        ground = self.ground(_channels_last(examples[:, :_FEATURES]))
        shift, std = self.decoder(conditions + ground).contiguous().chunk(2, dim=1)
        mean = _usual(examples) + 0.2 * shift
        return torch.cat([mean, _MIN_STD + 0.15 * softplus(std)], dim=1)

    def misfit(self, decoded: Tensor, examples: Tensor) -> Tensor:
        observed, (mean, std) = self.observed(examples), decoded.chunk(2, dim=1)
        misfit = gaussian_misfit(observed.nan_to_num(), mean, std.log())
        return per_example(misfit * ~observed.isnan())

    def expected(self, decoded: Tensor) -> Tensor:
        return decoded[:, :1].clamp(0, 1)

    def observed(self, examples: Tensor) -> Tensor:
        return examples[:, _FEATURES:]


def train_on_patches(
    patches: np.ndarray, settings: Settings | None = None, *, device: str = "auto", seed: int = 0
) -> CoherenceVae:
    """Train on pre-event coherence of shape (n, pairs, rows, columns), oldest first, NaN missing.

    The time taken does not depend on the number or the size of the patches.
    """
    settings = settings or Settings()
    if foreign := settings.given().keys() - _DEFAULTS.given().keys():
        raise InputError(
            f"{', '.join(sorted(foreign))} can be set for images only. A stack's VAE takes "
            f"{', '.join(_DEFAULTS.given())}."
        )
    device, examples = resolve_device(device), draw_examples(patches, _EXAMPLES, seed)
    with seeded(seed):
        network = CoherenceVae((1, examples.shape[2], examples.shape[3]), settings.over(_DEFAULTS))
        variability = examples[:, 1].mean(dim=(1, 2))  # where the latent has most to show
        network.specimen.copy_(examples[variability.argmax()].nan_to_num())
        fit_vae(network.to(device), examples, torch.arange(len(examples)), seed)
    return network


def explain(
    model: CoherenceVae,
    before: np.ndarray,
    observed: np.ndarray,
    *,
    origin: tuple[int, int] = (0, 0),
    device: str = "cpu",
) -> tuple[np.ndarray, np.ndarray]:
    """Return the reconstruction of ``observed`` and its standard deviation, both as coherence.

    ``before`` holds the earlier pairs as (k, rows, columns), oldest first. ``origin`` is the row
    and column of the window's corner in the whole grid. Results are NaN where ``observed`` is
    missing, or all of ``before``.
    """
    top, left = origin[0] % LATENT_STRIDE, origin[1] % LATENT_STRIDE
    series = _pad_to_cells(np.concatenate([before[-BEFORE:], observed[None]]), top, left)
    window = np.s_[top : top + observed.shape[0], left : left + observed.shape[1]]
    model = model.to(resolve_device(device))
    with torch.no_grad():
        examples = as_examples(torch.from_numpy(series)[None].to(model.device))
        decoded = model.decode(model.encode(examples).mean, examples)
        results = torch.cat([model.expected(decoded), decoded[:, 1:]], dim=1)
        expected, std = results.masked_fill(model.observed(examples).isnan(), math.nan)[0].cpu()
    return expected.numpy()[window], std.numpy()[window]


def draw_examples(patches: np.ndarray, count: int, seed: int) -> Tensor:
    """Cut ``count`` random crops, each of one pair and the pairs before it."""
    patches = _pad_to_cells(patches, 0, 0)
    present = ~np.isnan(patches)
    usable = present[:, 1:] & np.logical_or.accumulate(present, axis=1)[:, :-1]
    if not usable.any():
        raise InputError(
            "The VAE needs two or more pre-event pairs that cover the same ground. "
            "Add earlier pairs."
        )
    # Pairs with a full history matter most, since the event pair will have one.
    weights = usable.sum(axis=(2, 3)) * np.minimum(np.arange(1, patches.shape[1]), BEFORE)
    random = np.random.default_rng(seed)
    rows, columns = (min(_CROP, side) for side in patches.shape[2:])
    examples = torch.empty(count, _FEATURES + 1, rows, columns)
    draws = random.choice(weights.size, count, p=weights.ravel() / weights.sum())
    for batch in np.array_split(np.arange(count), math.ceil(count / 32)):
        series = np.full((len(batch), BEFORE + 1, rows, columns), np.nan, np.float32)
        for crop, draw in zip(series, draws[batch], strict=True):
            patch, latest = divmod(draw, weights.shape[1])
            top, left = _corner(random, usable[patch, latest], (rows, columns))
            pairs = patches[patch, : latest + 2][-BEFORE - 1 :]
            crop[-len(pairs) :] = pairs[:, top : top + rows, left : left + columns]
        examples[batch] = as_examples(torch.from_numpy(series))
    return examples


def as_examples(series: Tensor) -> Tensor:
    """Summarise all pairs of (n, pairs, rows, columns) but the last, which follows the summary.

    Features are of order one, and zero without a history. There the last pair counts as missing.
    """
    before, observed = series[:, :-1], series[:, -1]
    count = (before == before).sum(dim=1, dtype=torch.float32)
    known, share = count > 0, 1 / count.clamp(min=1)
    mean = before.nansum(dim=1) * share
    anomalies = (before - mean[:, None]).nan_to_num_()
    features = [
        4 * (mean - 0.5) * known,
        10 * (anomalies.square().sum(dim=1) * share).sqrt(),
        5 * anomalies[:, -1],
        2 * anomalies[:, -3:].sum(dim=1),
        5 * anomalies.amax(dim=1),
        5 * anomalies.amin(dim=1),
        0.5 * (1.02 - mean).clamp(min=0.02).log() * known,
        share.sqrt() * known,
    ]
    return torch.stack([*features, observed.where(known, math.nan)], dim=1)


def _corner(random: np.random.Generator, usable: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The top left of a crop that holds a random usable pixel."""
    pixel = np.unravel_index(random.choice(np.flatnonzero(usable)), usable.shape)
    return np.clip(pixel - random.integers(size), 0, np.subtract(usable.shape, size))


def _blotched(coherence: Tensor) -> Tensor:
    """Lower coherence in random blotches, from none to about half of each example."""
    count, _, rows, columns = coherence.shape
    knots = torch.randn(count, 1, rows // 4 + 1, columns // 4 + 1, device=coherence.device)
    field = interpolate(knots, (rows, columns), mode="bilinear") + 0.2 * torch.randn_like(coherence)
    level, loss = torch.rand(2, count, 1, 1, 1, device=coherence.device)
    return coherence * (1 - (0.1 + 0.7 * loss) * (field > 2 * level))


def _usual(examples: Tensor) -> Tensor:
    """The mean coherence of the history."""
    return examples[:, :1] / 4 + 0.5


def _channels_last(values: Tensor) -> Tensor:
    return values.contiguous(memory_format=torch.channels_last)


def _pad_to_cells(values: np.ndarray, top: int, left: int) -> np.ndarray:
    """Surround with missing data, out to the edges of the latent grid's cells."""
    rows, columns = values.shape[-2:]
    margins = [(top, -(top + rows) % LATENT_STRIDE), (left, -(left + columns) % LATENT_STRIDE)]
    margins = [(0, 0)] * (values.ndim - 2) + margins
    return np.pad(values.astype(np.float32, copy=False), margins, constant_values=np.nan)
