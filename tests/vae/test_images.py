import gzip
import io
import struct
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from dpm.core.errors import InputError
from dpm.vae import load_images

COLOUR = np.random.default_rng(0).integers(256, size=(4, 3, 32, 32), dtype=np.uint8)
GREY = COLOUR[:, :1, :6, :9]


def idx(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()


def cifar(array):
    return b"".join(b"\x07" + image.tobytes() for image in array)


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def png(array, **options):
    Image.fromarray(array).save(buffer := io.BytesIO(), "png", **options)
    return buffer.getvalue()


FILES = {
    "images-idx3-ubyte": (idx(GREY[:, 0]), GREY),
    "images-idx3-ubyte.gz": (gzip.compress(idx(GREY[:, 0]), mtime=0), GREY),
    "batch.bin": (cifar(COLOUR), COLOUR),
    "grey.npy": (npy(GREY[:, 0]), GREY),
    "first.npy": (npy(COLOUR / 255), COLOUR),
    "last.npy": (npy(COLOUR.transpose(0, 2, 3, 1)), COLOUR),
    "flat.npy": (npy(COLOUR[:, 0].reshape(4, -1)), COLOUR[:, :1]),
    "colour.PNG": (png(COLOUR[0].transpose(1, 2, 0)), COLOUR[:1]),
    "deep.png": (png(GREY[0, 0].astype(np.uint16) * 257), GREY[:1]),
}


def folder_of(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_values(tmp_path, name):
    content, levels = FILES[name]
    images = load_images(folder_of(tmp_path, {name: content}) / name)
    np.testing.assert_allclose(images, (levels / 255).astype(np.float32), atol=1e-6, strict=True)


def test_a_standard_folder_keeps_training_and_test_images_apart(tmp_path):
    train = idx(GREY[:3, 0])
    files = {
        "train-images-idx3-ubyte": train,
        "train-images-idx3-ubyte.gz": gzip.compress(train),
        "train-labels-idx1-ubyte": idx(GREY[:3, 0, 0, 0]),
        "t10k-images-idx3-ubyte": idx(GREY[3:, 0]),
    }
    folder_of(tmp_path, files)
    assert [len(load_images(tmp_path, split=split)) for split in ("train", "test")] == [3, 1]


def test_cifar_batches_are_joined(tmp_path):
    files = {
        "data_batch_1.bin": COLOUR[:1],
        "data_batch_2.bin": COLOUR[1:],
        "test_batch.bin": COLOUR,
    }
    folder_of(tmp_path, {name: cifar(array) for name, array in files.items()})
    np.testing.assert_allclose(load_images(tmp_path), COLOUR / 255, atol=1e-6)


def test_mixed_pictures_come_to_one_shape_and_clutter_is_skipped(tmp_path):
    red = np.full((200, 300, 3), (255, 0, 0), np.uint8)
    files = {"a/red.png": png(red), "b/grey.png": png(GREY[0, 0]), "._red.png": b"", "a.txt": b""}
    images = load_images(folder_of(tmp_path, files))
    assert images.shape == (2, 3, 64, 64)
    assert images[0].mean(axis=(1, 2)).tolist() == [1, 0, 0]
    assert load_images(tmp_path, shape=(1, 5, 7)).shape == (2, 1, 5, 7)


def test_photographs_are_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[Image.ExifTags.Base.Orientation] = 6
    folder_of(tmp_path, {"turned.png": png(np.rot90(GREY[0, 0]), exif=exif)})
    np.testing.assert_allclose(load_images(tmp_path), GREY[:1] / 255, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("labels", idx(GREY[:, 0, 0, 0]), "labels"),
        ("short", idx(GREY[:, 0])[:-1], "header promises"),
        ("huge", struct.pack(">HBB3I", 0, 8, 3, 2**31, 28, 28), "over the limit"),
        ("cut.gz", FILES["images-idx3-ubyte.gz"][0][:-9], "damaged"),
        ("cut.bin", cifar(COLOUR)[:-1], "CIFAR-10"),
        ("cut.png", png(GREY[0, 0])[:60], "picture"),
        ("objects.npy", npy(np.array([{}], object)), "array of numbers"),
        ("holes.npy", npy(np.full((2, 3, 3), np.nan)), "NaN"),
        ("none.npy", npy(GREY[:0]), "no images"),
        ("notes.txt", b"some notes", "not a picture"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_refused_by_name(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        load_images(folder_of(tmp_path, {name: content}) / name)


@given(st.sampled_from(list(FILES)), st.integers(0, 130), st.integers(0, 8), st.binary(max_size=8))
def test_a_mutated_file_gives_images_or_a_clear_error(tmp_path_factory, name, at, cut, inserted):
    content = FILES[name][0]
    folder = folder_of(
        tmp_path_factory.mktemp("mutant"), {name: content[:at] + inserted + content[at + cut :]}
    )
    with suppress(InputError):
        images = load_images(folder / name)
        assert images.ndim == 4
        assert np.isfinite(images).all()
