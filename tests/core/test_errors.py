"""Errors give the true cause and the user's path, and no secret."""

import errno
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

import dpm
from dpm.core.errors import InputError, OutputError, OutputExistsError, for_users
from dpm.geo.layers import RasterLayer
from dpm.products.wording import for_sending
from dpm.stack.stored import StoredArray
from tests.commands import fails, succeeds
from tests.sources.scene import clean

CCD = ("--event", "2019-07-10", "--method", "ccd")


@given(st.text("abcXYZ019/:@?#%!$ ", min_size=1))
def test_no_password_survives(password):
    text = for_users(f"Cannot open ftp://me:{password}@host/a.zarr (refused).")
    assert text == "Cannot open ftp://me:***@host/a.zarr (refused)."


def test_a_signed_urls_token_is_hidden():
    assert for_users("s3://b/a.zarr?sig=abc&se=1 is gone") == "s3://b/a.zarr?*** is gone"


def test_an_unusable_url_is_reported_without_its_password(tmp_path):
    url = "nosuchscheme://me:hunter2@host/a.zarr"
    for message in (fails("info", url), fails("build-stack", clean(tmp_path), "-o", url)):
        assert "me:***@host" in message
        assert "hunter2" not in message


def test_what_is_meant_for_sending_holds_no_local_path(tmp_path):
    folder = clean(tmp_path / "private folder")
    succeeds("run", folder, *CCD, f"--output={tmp_path}/out")
    report = (tmp_path / "out/report.html").read_text()
    assert "--method ccd" in report
    assert tmp_path.name not in report
    assert for_sending("dpm run 'C:\\a b\\in' -o ~/x/out --aoi 1/2/3/4") == (
        "dpm run 'in' -o out --aoi 1/2/3/4"
    )


def failing(error):
    def fail(*_, **__):
        raise error

    return fail


def test_a_read_error_is_not_taken_for_a_full_disk(tmp_path, monkeypatch):
    folder = clean(tmp_path / "in")
    dpm.build_stack(folder, tmp_path / "s.zarr")
    broken = failing(OSError(errno.EIO, "Input/output error"))
    monkeypatch.setattr(RasterLayer, "read", broken)
    message = fails("run", folder, *CCD, "-o", tmp_path / "out")
    assert f"Cannot read {folder}" in message
    monkeypatch.setattr(StoredArray, "_zarr", broken)
    message += fails("generate-map", tmp_path / "s.zarr", *CCD, "-o", tmp_path / "a.tif")
    assert f"Cannot read {tmp_path / 's.zarr'}" in message
    assert not any(word in message for word in ("space", "damaged", ".dpm-"))


def test_a_bug_in_a_reader_is_not_blamed_on_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(RasterLayer, "read", failing(AttributeError("a slip")))
    with pytest.raises(AttributeError, match="a slip"):
        dpm.build_stack(clean(tmp_path))


@pytest.mark.parametrize("kind", [InputError, OutputError, OutputExistsError])
def test_errors_travel_between_processes(kind):
    error = pickle.loads(pickle.dumps(kind("a.tif is cut short.")))
    assert (type(error), str(error)) == (kind, "a.tif is cut short.")
