"""VAEs as model files."""

import torch

from dpm.core.atomic import PathLike
from dpm.core.devices import resolve_device
from dpm.core.errors import InputError
from dpm.core.modelfile import load_model_file, save_model_file
from dpm.core.training import weights_of
from dpm.vae.coherence import CoherenceVae
from dpm.vae.network import ImageVae
from dpm.vae.objective import Vae
from dpm.vae.settings import Settings
from dpm.vae.training import check_size

KIND = "vae"
_NETWORKS: dict[str, type[Vae]] = {"images": ImageVae, "coherence": CoherenceVae}


def save_model(model: Vae, path: PathLike, *, overwrite: bool = False) -> None:
    """Write the weights, the settings and the record of training."""
    data = next(name for name, network in _NETWORKS.items() if isinstance(model, network))
    settings = {**model.record, "data": data, "shape": model.shape, "vae": model.settings.given()}
    save_model_file(path, KIND, weights_of(model), settings, overwrite=overwrite)


def load_model(path: PathLike, *, device: str = "cpu") -> Vae:
    """Read either kind of VAE, ready to use."""
    weights, record = load_model_file(path, KIND)
    try:
        network, shape = _NETWORKS[record.pop("data")], tuple(record.pop("shape"))
        settings = Settings(**record.pop("vae"))
        if network is ImageVae:
            check_size(shape, settings, 1)
        with torch.device("meta"):  # settings that belie the weights allocate nothing
            model = network(shape, settings)
        blank = model.state_dict()
        state = {name: torch.tensor(w, dtype=blank[name].dtype) for name, w in weights.items()}
        model.load_state_dict(state, assign=True)
    except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is damaged: its settings and weights make no VAE. Train it again."
        ) from error
    model.record = record
    return model.to(resolve_device(device)).eval()


def load_coherence_model(path: PathLike) -> CoherenceVae:
    """Read a VAE that can map damage. Its ``record`` has ``footprint`` and ``last_date``."""
    model = load_model(path)
    if not isinstance(model, CoherenceVae):
        raise InputError(
            f"{path} was trained on images, so it cannot explain coherence. "
            "Train one on a stack, with `dpm.vae.train`."
        )
    return model
