import os
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from dpm.core.errors import DpmError, InputError, OutputExistsError
from dpm.core.modelfile import save_model_file
from dpm.forecast.inference import forecast
from dpm.forecast.model import load_model
from tests.forecast.models import every_step, random_model

PARITY = Path(__file__).parent / "paper_parity"


def test_a_saved_model_comes_back_whole(tmp_path):
    model = random_model(layers=2)
    model.save(tmp_path / "m.safetensors")
    loaded = load_model(tmp_path / "m.safetensors")
    assert loaded.architecture == model.architecture
    np.testing.assert_equal(loaded.weights, model.weights)
    with pytest.raises(OutputExistsError):
        model.save(tmp_path / "m.safetensors")


@pytest.mark.parametrize("layers", [1, 2])
def test_the_authors_checkpoints_give_their_values(layers):
    model = load_model(PARITY / f"layers{layers}.pth")
    assert (model.architecture.layers, model.architecture.hidden_size) == (layers, 16)
    coherence = np.moveaxis(np.load(PARITY / "coherence.npy"), -1, 0)
    expected = np.load(PARITY / f"layers{layers}_expected.npz")
    results = forecast(model, coherence, every_step(len(coherence)))
    for name, values in zip(("mean", "std"), results, strict=True):
        np.testing.assert_allclose(np.moveaxis(values, 0, -1), expected[name], atol=1e-3)


def test_a_checkpoint_cannot_run_code(tmp_path):
    class Intruder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"rnn.weight_hh_l0": Intruder()}, tmp_path / "best_model.pth")
    with pytest.raises(InputError, match=r"best_model\.pth.*run code"):
        load_model(tmp_path / "best_model.pth")
    assert not (tmp_path / "ran").exists()


def test_another_networks_checkpoint_is_refused(tmp_path):
    torch.save(torch.nn.Linear(2, 2).state_dict(), tmp_path / "other.pth")
    with pytest.raises(InputError, match="not a checkpoint of the published GRU"):
        load_model(tmp_path / "other.pth")


def test_a_transform_cannot_contradict_the_model():
    with pytest.raises(InputError, match="trained with the fisher transform"):
        load_model(random_model(), transform="logit")


def test_a_vae_is_not_taken_for_a_forecaster(tmp_path):
    save_model_file(tmp_path / "v.safetensors", "vae", {"w": np.zeros(1)}, {})
    with pytest.raises(InputError, match="holds a vae model"):
        load_model(tmp_path / "v.safetensors")


@pytest.mark.parametrize("name", ["m.safetensors", "m.pth"])
@given(place=st.floats(0, 0.999), byte=st.integers(0, 255), cut=st.booleans())
def test_a_mutated_file_loads_or_is_named(tmp_path_factory, name, place, byte, cut):
    path = tmp_path_factory.mktemp("mutated") / name
    if name == "m.safetensors":
        random_model().save(path)
    data = bytearray((path if path.exists() else PARITY / "layers1.pth").read_bytes())
    index = int(place**2 * len(data))  # headers come first
    data[index : None if cut else index + 1] = [byte]
    path.write_bytes(data)
    try:
        outcome = load_model(path).name
    except DpmError as error:
        outcome = str(error)
    assert name in outcome
