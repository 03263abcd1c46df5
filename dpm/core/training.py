"""The training loop that every network shares."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from dpm.core.errors import DpmError, InputError
from dpm.core.modelfile import Weights
from dpm.core.progress import progress
from dpm.core.recipe import Recipe


@dataclass(frozen=True)
class FitResult:
    """Held-out loss after each epoch. The network keeps the weights of the lowest."""

    held_out_losses: tuple[float, ...]

    @property
    def held_out_loss(self) -> float:
        return min(self.held_out_losses)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Make weights and noise repeatable without disturbing the caller's random state."""
    gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    with (
        torch.random.fork_rng(devices=gpus),
        torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False),
    ):
        torch.manual_seed(seed)
        yield


def fit(
    network: nn.Module,
    batch_loss: Callable[[Tensor], Tensor],
    examples: int,
    held_out_loss: Callable[[], float],
    recipe: Recipe,
    description: str = "Training",
) -> FitResult:
    """Minimise ``batch_loss``, a function of example indices, with Adam.

    Call it, and build the network, inside :func:`seeded`.
    """
    parameters = list(network.parameters())
    optimiser = torch.optim.Adam(parameters, fused=parameters[0].device.type != "mps")
    batch_size = min(recipe.batch_size, examples)
    steps = recipe.epochs * math.ceil(examples / batch_size)
    step, parts, losses, best = 0, 1, list[float](), None
    with progress(description, steps) as advance:
        for _ in range(recipe.epochs):
            network.train()
            for batch in torch.randperm(examples).split(batch_size):
                optimiser.param_groups[0]["lr"] = recipe.rate_at(step / steps)
                parts = _backward(optimiser, batch_loss, batch.to(parameters[0].device), parts)
                nn.utils.clip_grad_norm_(parameters, recipe.clip_norm, foreach=True)
                optimiser.step()
                step += 1
                advance()
            network.eval()
            with torch.no_grad():
                loss = held_out_loss()
            if loss < min(losses, default=math.inf):
                best = {name: value.clone() for name, value in network.state_dict().items()}
            losses.append(loss if math.isfinite(loss) else math.inf)
    if best is None:
        raise InputError("Training diverged: the loss was never finite. Lower `learning_rate`.")
    network.load_state_dict(best)
    return FitResult(tuple(losses))


def _backward(
    optimiser: torch.optim.Optimizer,
    batch_loss: Callable[[Tensor], Tensor],
    batch: Tensor,
    parts: int,
) -> int:
    """Take a batch's gradient in ``parts``, or in as many more as memory demands."""
    while True:
        optimiser.zero_grad()
        try:
            for part in batch.chunk(parts):
                (batch_loss(part) * (len(part) / len(batch))).backward()
        except torch.OutOfMemoryError as error:
            if parts >= len(batch):
                raise DpmError(f"{batch.device} has no free memory. Use `device='cpu'`.") from error
            parts *= 2
        else:
            return parts


def weights_of(network: nn.Module) -> Weights:
    """A network's state as numpy arrays, ready for a model file."""
    return {name: value.detach().cpu().numpy() for name, value in network.state_dict().items()}
