"""A trained forecaster, and the files that hold one."""

import re
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from dpm.core.atomic import PathLike, as_path
from dpm.core.errors import InputError
from dpm.core.modelfile import (
    Weights,
    check_finite,
    check_model_size,
    load_model_file,
    save_model_file,
)
from dpm.forecast.settings import Architecture

if TYPE_CHECKING:
    from dpm.forecast.network import Forecaster

_CHECKPOINT_SUFFIXES = (".pth", ".pt")


@dataclass(frozen=True, eq=False)
class Model:
    """Weights as numpy arrays, so that scoring on a CPU needs no torch.

    ``training`` records the settings and ``held_out_loss``, and of the data its ``footprint``
    (west, south, east, north in degrees), ``last_date`` and ``unseen_dates``. It is empty for
    the authors' checkpoints, which record nothing.
    """

    architecture: Architecture
    weights: Weights = field(repr=False)
    training: dict[str, Any] = field(default_factory=dict)
    name: str = "an unsaved model"

    def save(self, path: PathLike, *, overwrite: bool = False) -> "Model":
        """Write a safetensors file, and return the model under that file's name."""
        check_model_name(path)
        settings = {"architecture": asdict(self.architecture), "training": self.training}
        save_model_file(path, "gru", self.weights, settings, overwrite=overwrite)
        return replace(self, name=Path(path).name)

    def network(self) -> "Forecaster":
        """The torch module with these weights, on the CPU."""
        import torch

        from dpm.forecast.network import Forecaster

        with torch.random.fork_rng(devices=[]):
            network = Forecaster(self.architecture)
        network.load_state_dict({name: torch.tensor(w) for name, w in self.weights.items()})
        return network.eval()


ModelLike = Model | PathLike


def load_model(source: ModelLike, *, transform: str | None = None) -> Model:
    """Open a dpm model, or a ``.pth`` checkpoint from the code of Stephenson et al.

    Their checkpoints do not record the transform; it is ``logit_squared`` unless given.
    """
    if isinstance(source, Model):
        model = source
    elif Path(source).suffix.lower() in _CHECKPOINT_SUFFIXES:
        model = _load_checkpoint(as_path(source), transform or "logit_squared")
    else:
        weights, settings = load_model_file(source, "gru")
        try:
            architecture = Architecture(**settings["architecture"])
            model = _checked(Path(source), architecture, weights, dict(settings["training"]))
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{source} is damaged ({error}). Train it again.") from error
    if transform not in (None, model.architecture.transform):
        raise InputError(
            f"{model.name} was trained with the {model.architecture.transform} transform, not "
            f"{transform}. Leave out `transform`."
        )
    return model


def check_model_name(path: PathLike) -> None:
    """Refuse a name that would later be taken for one of the authors' checkpoints."""
    if Path(path).suffix.lower() in _CHECKPOINT_SUFFIXES:
        raise InputError(f"{path}: dpm writes safetensors. Give a name that ends in .safetensors.")


def _load_checkpoint(path: Path, transform: str) -> Model:
    import torch

    check_model_size(path)
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise InputError(
            f"{path} is damaged, or holds more than tensors and would have to run code to load. "
            "Save the network's state_dict() alone."
        ) from error
    try:
        # torch.nn.DataParallel prefixes every name.
        tensors = {name.removeprefix("module."): tensor for name, tensor in state.items()}
        if sum(tensor.numel() for tensor in tensors.values()) > path.stat().st_size:
            raise ValueError("its tensors are larger than the file")
        weights = {name: tensor.detach().float().numpy() for name, tensor in tensors.items()}
        architecture = Architecture(
            hidden_size=weights["rnn.weight_hh_l0"].shape[1],
            layers=sum(name.startswith("rnn.weight_hh_l") for name in weights),
            decoder_size=weights["dec_mean.weight"].shape[1],
            decoder_layers=sum(bool(re.fullmatch(r"dec_fc\.\d+\.bias", name)) for name in weights),
            data_dim=weights["dec_mean.weight"].shape[0],
            transform=transform,
            relative=False,
        )
        model = _checked(path, architecture, weights, {})
    except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is not a checkpoint of the published GRU ({error}). It should be a state "
            "dict with rnn.*, dec_fc.*, dec_mean.* and dec_logvar.*."
        ) from error
    check_finite(path, weights)
    return model


def _checked(path: Path, sizes: Architecture, weights: Weights, training: dict[str, Any]) -> Model:
    found = {name: array.shape for name, array in weights.items()}
    if odd := found.items() ^ sizes.weight_shapes().items():
        raise ValueError(f"{min(odd)[0]} does not fit the network")
    return Model(sizes, {n: w.astype(np.float32) for n, w in weights.items()}, training, path.name)
