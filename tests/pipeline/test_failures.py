"""Clusters, killed processes and full disks."""

import os
import resource
import signal
import subprocess
import sys

import pytest
from distributed import Client, LocalCluster, WorkerPlugin

import dpm
from dpm.simulate import Scene, simulate
from tests.commands import succeeds

EVENT = "2024-09-01"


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
        if finish == "memory" and isinstance(key, tuple) and key[0].startswith(self.step):
            try:
                self.marker.touch(exist_ok=False)
            except FileExistsError:
                return
            os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.parametrize("step", [None, "forecasting", "scoring"])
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


def visible_files(folder):
    return {path.name: path.read_bytes() for path in folder.glob("dpm*")}


KILLED_WHILE_WRITING = """
import os, signal
from dpm.cli import main
from dpm.products import geotiff
geotiff.score_style = lambda: os.kill(os.getpid(), signal.SIGKILL)
main()
"""


def test_a_killed_process_leaves_the_earlier_map_whole(folder):
    before = visible_files(folder)
    arguments = [*mapping(folder, folder / "dpm.tif"), "--overwrite", "--seed", "1"]
    process = subprocess.run([sys.executable, "-c", KILLED_WHILE_WRITING, *arguments], check=False)
    assert process.returncode == -signal.SIGKILL
    assert visible_files(folder) == before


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
