from pathlib import Path

import pytest

from dpm.core.atomic import atomic_output, staged_outputs
from dpm.core.errors import InputError, OutputError, OutputExistsError


def write_two_then_fail(folder):
    with staged_outputs([folder / "a", folder / "b"], overwrite=True) as staging:
        (staging / "a").write_text("new")
        (staging / "b").write_text("new")
        raise InputError("bad")


def test_a_failure_leaves_earlier_files_and_no_new_folder(tmp_path):
    (tmp_path / "a").write_text("old")
    for folder in (tmp_path, tmp_path / "deep" / "er"):
        with pytest.raises(InputError):
            write_two_then_fail(folder)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a", "old")]


def test_a_swap_that_fails_halfway_is_undone(tmp_path, monkeypatch):
    (tmp_path / "a.zarr").mkdir()
    for name in ("a.zarr/.zgroup", "b", "c"):
        (tmp_path / name).write_text("old")
    replace = Path.replace

    def locked(self, target):
        if self.name == "c":
            raise PermissionError("in use")
        return replace(self, target)

    def write_all():
        with staged_outputs(
            [tmp_path / n for n in ("b", "a.zarr", "c")], overwrite=True
        ) as staging:
            (staging / "a.zarr").mkdir()
            for name in ("a.zarr/.zgroup", "b", "c"):
                (staging / name).write_text("new")

    monkeypatch.setattr(Path, "replace", locked)
    with pytest.raises(OutputError, match="in use"):
        write_all()
    assert [path.read_text() for path in tmp_path.rglob("*") if path.is_file()] == ["old"] * 3


def test_a_folder_of_other_things_is_never_replaced(tmp_path):
    (tmp_path / "photos").mkdir()
    with pytest.raises(OutputExistsError), atomic_output(tmp_path / "photos", overwrite=True):
        pass
