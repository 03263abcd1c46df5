"""Clusters, killed processes and full disks."""

import itertools
import os
import resource
import shutil
import signal
import subprocess
import sys
import threading
import time
from functools import partial

import dask
import numpy as np
import pytest
from distributed import Client, LocalCluster, WorkerPlugin

import dpm
from dpm.core.graphs import compute, connect
from dpm.simulate import Scene, simulate
from tests.commands import fails, succeeds
from tests.processes import killed_at_rename
from tests.products.maps import make_map
from tests.sources.scene import TRUTH, assert_values, clean

EVENT = "2024-09-01"
CCD = {"event": "2019-07-10", "method": "ccd", "overwrite": True}


@pytest.fixture(scope="module")
def folder(tmp_path_factory, town_model):
    """A stack of several tiles, a model and the map that a local run makes of them."""
    folder = tmp_path_factory.mktemp("frame")
    scene = simulate(Scene(size=(530, 1040), pairs=6, seed=8))
    dpm.build_stack(scene[["coherence"]], folder / "stack.zarr")
    town_model.save(folder / "model.safetensors")
    succeeds(*mapping(folder, folder / "dpm.tif"))
    return folder


@pytest.fixture(scope="module")
def client():
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "5s"}),  # to a worker that has died
        LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def mapping(folder, output):
    model = folder / "model.safetensors"
    return ["generate-map", folder / "stack.zarr", "--model", model, "--event", EVENT, "-o", output]


class DieOnce(WorkerPlugin):
    """Kills the first worker that finishes a task of the given step."""

    def __init__(self, step, marker):
        self.step, self.marker = step, marker

    def transition(self, key, start, finish, **_):
        if finish == "memory" and self.step in str(key):
            try:
                self.marker.touch(exist_ok=False)
            except FileExistsError:
                return
            os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.parametrize("step", [None, "write-", "levels"])
def test_a_cluster_makes_the_same_map_even_if_a_worker_dies(folder, client, tmp_path, step):
    client.wait_for_workers(2)
    if step:
        client.register_plugin(DieOnce(step, tmp_path / "died"), name=step)
    succeeds(*mapping(folder, tmp_path / "dpm.tif"), "--scheduler", client.scheduler.address)
    assert (tmp_path / "died").exists() == bool(step)
    assert dpm.open_map(tmp_path / "dpm.tif").equals(dpm.open_map(folder / "dpm.tif"))


def test_sampling_on_a_cluster_trains_the_same_model(folder, client, tmp_path):
    arguments = ("train", folder / "stack.zarr", "--event", EVENT, "--pixels", 1000, "-o")
    succeeds(*arguments, tmp_path / "here")
    succeeds(*arguments, tmp_path / "there", "--scheduler", client.scheduler.address)
    assert (tmp_path / "here").read_bytes() == (tmp_path / "there").read_bytes()


@pytest.mark.parametrize("driver", ["GTiff", "COG"], ids=["header lost", "header kept"])
def test_a_truncated_input_fails_on_a_cluster_as_it_does_locally(client, tmp_path, driver):
    values = np.random.default_rng(0).uniform(0.1, 1, (3, 600, 600)).astype("f4")
    cut = sorted(clean(tmp_path / "in", values=values, driver=driver).iterdir())[0]
    whole = cut.read_bytes()
    cut.write_bytes(whole[: len(whole) // 2])
    arguments = ("build-stack", tmp_path / "in", "-o", tmp_path / "s.zarr")
    remotely = (*arguments, "--scheduler", client.scheduler.address)
    for message in (fails(*arguments), fails(*remotely)):
        assert message.startswith(f"Error: Cannot read {cut}")
        assert "fetch it again" in message
    cut.write_bytes(whole)
    succeeds(*remotely)
    assert {path.name for path in tmp_path.iterdir()} == {"in", "s.zarr"}


def test_arrays_persisted_on_a_cluster_serve_as_inputs(client, tmp_path):
    stack = dpm.build_stack(clean(tmp_path / "in"), tmp_path / "s.zarr")
    with connect(client.scheduler.address):
        high = (stack["coherence"][0] > 0.5).persist()
        assert_values(dpm.build_stack(stack.persist(), mask=high), TRUTH * high.values)


def test_a_failed_graph_waits_for_its_running_tasks(client, tmp_path):
    def slow():
        (tmp_path / "started").touch()
        time.sleep(0.5)
        (tmp_path / "finished").touch()

    def failing():
        while not (tmp_path / "started").exists():
            time.sleep(0.01)
        raise dpm.DpmError("Cannot go on.")

    client.wait_for_workers(2)
    with connect(client.scheduler.address), pytest.raises(dpm.DpmError, match="Cannot go on"):
        compute([dask.delayed(slow)(), dask.delayed(failing)()], "Failing")
    assert (tmp_path / "finished").exists()


def test_a_scheduler_without_workers_is_said_to_be_awaited(caplog):
    with (
        LocalCluster(n_workers=0, processes=False, dashboard_address=None) as cluster,
        Client(cluster),
    ):
        threading.Timer(0.3, cluster.scale, [1]).start()
        assert compute([dask.delayed(abs)(-1)], "Waiting") == [1]
    assert "has no workers" in caplog.text


def visible_files(folder):
    return {path.name: path.read_bytes() for path in folder.glob("dpm*")}


@pytest.mark.parametrize("step", ["write_map", "run"])
def test_a_kill_at_any_rename_never_mixes_old_and_new_files(tmp_path, step):
    def writing(folder, values):
        rasters = clean(tmp_path / str(values.max()), values=values)
        if step == "run":
            return partial(dpm.run, rasters, folder, **CCD)
        return partial(dpm.write_map, make_map(10 * values[2]), folder / "dpm.tif", overwrite=True)

    def contents(folder):
        files = (path for path in folder.glob("[!.]*") if path.is_file())
        return {path.name: path.read_bytes() for path in files}

    drop = TRUTH * np.float32([1, 1, 0.5])[:, None, None] / 2
    writing(tmp_path / "old", TRUTH)()
    writing(tmp_path / "new", drop)()
    old, new = contents(tmp_path / "old"), contents(tmp_path / "new")
    assert old["dpm.tif"] != new["dpm.tif"]
    interrupted = 0
    for count in itertools.count():
        folder = shutil.copytree(tmp_path / "old", tmp_path / f"killed-{count}")
        # Before these, a run only repeats the other steps' renames inside its hidden folder.
        among = r"killed-\d+/([^/]+|[^/]+/ready)$" if step == "run" else ""
        if not killed_at_rename(count, writing(folder, drop), among):
            break
        # To a GIS, which recovers nothing, the map is either absent or among its own files.
        interrupted += "dpm.tif" not in contents(folder)
        assert "dpm.tif" not in contents(folder) or contents(folder) in (old, new)
        dpm.open_map(folder / "dpm.tif")
        assert contents(folder) in (old, new)
        if step == "run":
            values = TRUTH if contents(folder) == old else drop
            assert_values(dpm.open_stack(folder / "stack.zarr"), values)
    assert interrupted >= 7


def test_a_closed_terminal_leaves_no_unfinished_files(folder, tmp_path):
    program = (
        "import os, signal; from dpm.cli import start; from dpm.products import geotiff;"
        "geotiff.score_style = lambda: os.kill(os.getpid(), signal.SIGHUP); start()"
    )
    process = subprocess.run(
        [sys.executable, "-c", program, *mapping(folder, tmp_path / "dpm.tif")],
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
        check=False,
    )
    assert process.returncode == 128 + signal.SIGHUP
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("limit", [100_000, 2_000_000], ids=["scratch", "map"])
def test_a_full_disk_leaves_the_earlier_map_whole(folder, limit):
    before, names = visible_files(folder), set(folder.iterdir())
    process = subprocess.run(
        [sys.executable, "-m", "dpm", *mapping(folder, folder / "dpm.tif"), "--overwrite"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
        capture_output=True,
        text=True,
        check=False,
    )
    assert process.returncode == 1
    assert "Cannot write" in process.stderr
    assert "Traceback" not in process.stderr
    assert (visible_files(folder), set(folder.iterdir())) == (before, names)
