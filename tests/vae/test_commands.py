import json

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from dpm import vae
from dpm.cli import main


@pytest.fixture
def dpm_vae(tmp_path, monkeypatch, model, bars):
    monkeypatch.chdir(tmp_path)
    vae.save_model(model, "model")
    np.save("bars.npy", bars)
    return lambda line: CliRunner().invoke(main, ["vae", *line.split()])


def cells(path):
    """The 8×8 images of a grid, without their frames."""
    sheet = np.asarray(Image.open(path)) / 255
    return sheet.reshape(len(sheet) // 10, 10, -1, 10).transpose(0, 2, 1, 3)[..., 1:-1, 1:-1]


def test_options_override_the_toml_file(dpm_vae, tmp_path):
    (tmp_path / "vae.toml").write_text("channels = [4]\nlatent = 3\nepochs = 1")
    assert dpm_vae("train bars.npy -o new --config vae.toml --latent 2").exit_code == 0
    settings = vae.load_model("new").settings
    assert (settings.channels, settings.latent) == ((4,), 2)


def test_evaluate_prints_json(dpm_vae):
    report = json.loads(dpm_vae("evaluate model bars.npy --json --importance-samples 20").stdout)
    assert report.keys() >= {"negative_elbo", "reconstruction", "kl", "mse"}
    assert -report["negative_elbo"] < report["log_likelihood"] < 0


def test_sample_writes_n_by_n_images(dpm_vae, model):
    dpm_vae("sample model -o grid.png -n 3 --seed 5")
    np.testing.assert_allclose(cells("grid.png"), vae.sample(model, 3, seed=5)[:, :, 0], atol=0.003)


def test_reconstructions_stand_beside_their_originals(dpm_vae):
    dpm_vae("reconstruct model bars.npy -o grid.png -n 4")
    originals, copies = cells("grid.png")[:, ::2], cells("grid.png")[:, 1::2]
    assert originals.shape == (4, 4, 8, 8)
    assert (originals.sum(axis=(2, 3)) == 15).all()
    assert np.abs(originals - copies).mean() < 0.6 * np.abs(originals - copies[::-1]).mean()


def test_each_row_of_a_traversal_passes_through_the_origin(dpm_vae):
    dpm_vae("traverse model -o grid.png -n 5")
    grid = cells("grid.png")
    assert grid.shape[:2] == (4, 5)
    assert np.ptp(grid[:, 2], axis=0).max() == 0
    assert np.abs(grid[:, 0] - grid[:, 4]).max() > 0.5


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train bars.npy -o model", "--overwrite"),
        ("train absent -o new", "no images at absent"),
        ("train bars.npy -o new --kernels 9 --paddings 0", "Layer 1 cannot fit a 9×9 kernel"),
        ("train bars.npy -o new --event 2024-09-01", "these are images"),
        ("sample model -o new", "no picture format"),
        ("evaluate bars.npy model", "not a dpm model"),
    ],
)
def test_mistakes_get_a_message_and_no_output(dpm_vae, tmp_path, line, cause):
    result = dpm_vae(line)
    assert result.exit_code == 1
    assert cause in result.stderr
    assert not (tmp_path / "new").exists()
