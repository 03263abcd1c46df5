"""What is left when a writer is killed, runs out of room or meets another writer."""

import itertools
import resource
import shutil
import subprocess
import sys
from datetime import date, timedelta
from functools import partial

import numpy as np
import pytest
import xarray as xr

from dpm.pipeline.build import build_stack
from dpm.stack.store import open_stack
from tests.processes import killed_at_rename, race
from tests.sources.scene import PAIRS, TRUTH, UTM, assert_scene, clean


@pytest.fixture
def files(tmp_path):
    return sorted(clean(tmp_path / "in").iterdir())


def hidden(folder):
    return list(folder.rglob(".dpm-*"))


@pytest.mark.parametrize(("mode", "late"), [("append", 2), ("append", 0), ("overwrite", 2)])
def test_a_kill_at_any_rename_leaves_the_old_stack_or_the_new(tmp_path, files, mode, late):
    old = build_stack(files[:late] + files[late + 1 :], tmp_path / "old.zarr").load()
    new, seen = build_stack(files), set()
    for count in itertools.count():
        path = shutil.copytree(tmp_path / "old.zarr", tmp_path / str(count) / "stack.zarr")
        build = partial(build_stack, files[late] if mode == "append" else files, path)
        if not killed_at_rename(count, partial(build, **{mode: True})):
            break
        seen.add(path.exists())
        # Whether the next command reads or writes, it finds the stack.
        read = shutil.copytree(path.parent, tmp_path / f"{count}-read") / path.name
        for found in (open_stack(read), xr.open_zarr(read)):
            xr.testing.assert_allclose(found, old if found.sizes["pair"] == 2 else new)
        assert_scene(build_stack(files[late], path, append=True))
        assert not hidden(path.parent)
    assert count >= 4
    assert seen == ({True} if (mode, late) == ("append", 2) else {True, False})


def test_a_first_build_killed_at_any_rename_leaves_no_stack_or_a_whole_one(tmp_path, files):
    for count in itertools.count():
        path = tmp_path / str(count) / "stack.zarr"
        if not killed_at_rename(count, partial(build_stack, files, path)):
            break
        assert not path.exists()
        assert_scene(build_stack(files, path, append=True))
        assert not hidden(path.parent)
    assert count >= 2


@pytest.mark.parametrize("exists", [True, False])
def test_racing_appends_lose_no_pair(tmp_path, exists):
    days = [date(2020, 1, 1) + timedelta(12 * step) for step in range(7)]
    pairs, values = list(itertools.pairwise(days)), np.concatenate([TRUTH, TRUTH / 2])
    files, path = sorted(clean(tmp_path / "in", UTM, values, pairs).iterdir()), tmp_path / "s.zarr"
    if exists:
        build_stack(files.pop(2), path)
    race(*(partial(build_stack, file, path, append=True) for file in files))
    assert_scene(open_stack(path), UTM, values, pairs)
    assert not hidden(tmp_path)


def test_the_work_of_a_dead_process_goes_with_any_later_write_there(tmp_path, files):
    assert killed_at_rename(0, partial(build_stack, files, tmp_path / "a.zarr"))
    assert hidden(tmp_path)
    build_stack(files, tmp_path / "b.zarr")
    assert not hidden(tmp_path)


@pytest.mark.parametrize("mode", ["--append", "--overwrite"])
def test_a_full_disk_leaves_the_old_stack_whole(tmp_path, files, mode):
    path = tmp_path / "stack.zarr"
    old = build_stack(files[:2], path).load()
    result = subprocess.run(
        [sys.executable, "-B", "-m", "dpm", "build-stack", *files, "-o", path, mode],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.stderr.startswith(f"Error: Cannot write to {path}")
    xr.testing.assert_identical(open_stack(path), old)
    assert_scene(old, UTM, TRUTH[:2], PAIRS[:2])
    assert not hidden(tmp_path)
