import pytest

from dpm.core.errors import InputError
from dpm.vae import Settings

TOML = "channels = [16, 32]\nstrides = [2, [3, 2]]\nbatch_size = 64\n"


@pytest.mark.parametrize(
    "text",
    [
        TOML,
        "\ufeff" + TOML.replace("\n", "\r\n"),
        '[network]\nchannels = "16, 32"\nstrides = "2, 3×2"\n[training]\nbatch-size = 64',
    ],
)
def test_toml_says_what_options_say(tmp_path, text):
    (path := tmp_path / "vae.toml").write_bytes(text.encode())
    assert Settings.from_toml(path) == Settings(channels="16,32", strides="2,3x2", batch_size=64)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("chanels = [4]", "no setting 'chanels'"),
        ("latent = 2.5", "whole number"),
        ("latent = true", "whole number"),
        ("beta = nan", "beta must be"),
        ("kernels = [[1, 2, 3]]", "rows and columns"),
        ("strides = [0]", "from 1 to"),
        ("channels = []", "1 to 32 layers"),
        ("likelihood = 'poisson'", "bernoulli, gaussian"),
        ("latent = 2\n[network]\nlatent = 3", "set twice"),
        ("latent: 2", "cannot be read as TOML"),
    ],
)
def test_mistakes_name_the_file_and_the_cause(tmp_path, text, cause):
    (path := tmp_path / "vae.toml").write_text(text)
    with pytest.raises(InputError, match=rf"vae\.toml.*{cause}"):
        Settings.from_toml(path)
