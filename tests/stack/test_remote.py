"""Stacks on an S3 server on this machine, and builds on a real cluster."""

import re
from concurrent.futures import ThreadPoolExecutor

import fsspec
import pytest
import xarray as xr
from distributed import Client, LocalCluster
from fsspec.implementations.dirfs import DirFileSystem
from moto.server import ThreadedMotoServer
from s3fs import S3FileSystem

from dpm.core import locations
from dpm.core.errors import InputError, OutputError, OutputExistsError
from dpm.core.locations import Location
from dpm.pipeline.build import build_stack
from dpm.products.geotiff import open_map
from dpm.simulate import Scene, write_scene
from dpm.stack.store import open_stack
from tests.commands import succeeds
from tests.sources import layouts
from tests.sources.scene import PAIRS, TRUTH, UTM, assert_scene, clean, dpm, stamp, write


@pytest.fixture(scope="module")
def s3():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = "http://{}:{}".format(*server.get_host_and_port())
    with pytest.MonkeyPatch.context() as patch:
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            patch.setenv(name, "dummy")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_ENDPOINT_URL", endpoint)
        patch.setenv("NO_PROXY", "127.0.0.1")
        patch.setitem(
            fsspec.config.conf, "s3", {"endpoint_url": endpoint, "key": "dummy", "secret": "dummy"}
        )
        fs = fsspec.filesystem("s3")
        fs.mkdir("stacks")
        yield fs
        S3FileSystem.clear_instance_cache()
    server.stop()


def test_build_append_and_replace_on_s3(s3, tmp_path):
    url, folder = "s3://stacks/life.zarr", clean(tmp_path / "in")
    files = sorted(folder.iterdir())
    build_stack(files[1], url, mask=write(tmp_path / "m.tif", layouts.LAND * 0 + 1))
    with pytest.raises(OutputExistsError):
        build_stack(folder, url)
    assert_scene(build_stack(files[2], url, append=True), UTM, TRUTH[1:], PAIRS[1:])
    assert_scene(build_stack(folder, url, append=True))
    assert_scene(xr.open_zarr(url))
    assert stamp(PAIRS[0]) in dpm("info", url).stdout
    assert not [key for key in s3.find("stacks/life.zarr") if ".dpm" in key]
    s3.rm("stacks/life.zarr/coherence/1.0.0")
    with pytest.raises(InputError, match=r"life\.zarr is damaged.*missing"):
        open_stack(url).load()


def test_a_map_made_through_s3_equals_a_local_one(s3, tmp_path, monkeypatch):
    rasters = write_scene(Scene(size=(40, 50), pairs=6, seed=1), tmp_path / "scene")
    event, url, model = (
        ("--event", "2024-09-01"),
        "s3://stacks/town.zarr",
        tmp_path / "m.safetensors",
    )
    succeeds("run", rasters, *event, "--pixels", 1000, "-o", tmp_path / "local")
    build_stack(rasters, url)
    succeeds("train", url, *event, "--pixels", 1000, "-o", model)

    written, remove = [], Location.remove

    def record(location):
        written.extend(f"{location.root}/{key}" for key in location.files())
        remove(location)

    monkeypatch.setattr(Location, "remove", record)
    outputs = ("--scratch", "s3://stacks/scratch", "-o", tmp_path / "dpm.tif")
    succeeds("generate-map", url, "--model", model, *event, *outputs)
    xr.testing.assert_allclose(open_map(tmp_path / "dpm.tif"), open_map(tmp_path / "local/dpm.tif"))
    assert any(re.match("stacks/scratch/.*/fields/0.0.0", path) for path in written)
    assert not s3.find("stacks/scratch")


def test_a_replacement_cut_short_on_s3_leaves_a_whole_stack(s3, tmp_path, monkeypatch):
    url = "s3://stacks/swap.zarr"
    build_stack(clean(tmp_path / "old", values=TRUTH[:1], pairs=PAIRS[:1]), url)

    def disconnected(*_, **__):
        raise ConnectionError("gone")

    with monkeypatch.context() as patch:
        patch.setattr(s3, "copy", disconnected)
        with pytest.raises(OutputError, match="gone"):
            build_stack(
                clean(tmp_path / "new", values=TRUTH[:2], pairs=PAIRS[:2]), url, overwrite=True
            )
    assert_scene(open_stack(url), UTM, TRUTH[:2], PAIRS[:2])
    assert_scene(build_stack(clean(tmp_path / "new"), url, append=True))


def test_racing_appends_on_s3_lose_no_pair(s3, tmp_path, monkeypatch):
    monkeypatch.setattr(locations, "LEASE_SECONDS", 6)
    url, files = "s3://stacks/race.zarr", sorted(clean(tmp_path).iterdir())
    build_stack(files.pop(1), url)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda file: build_stack(file, url, append=True), files))
    assert_scene(open_stack(url))


def test_the_lease_of_a_dead_writer_runs_out(s3, tmp_path):
    s3.pipe_file("stacks/dead.zarr/.dpm-lease-0", b"1000.0")
    assert_scene(build_stack(clean(tmp_path), "s3://stacks/dead.zarr"))
    assert not [key for key in s3.find("stacks/dead.zarr") if ".dpm" in key]


class NeedsFolders(DirFileSystem):
    """As on FTP, a file can only be written into a folder that exists."""

    protocol, async_impl = "folders", False

    def __init__(self, **options):
        super().__init__("/", fsspec.filesystem("file", auto_mkdir=False), **options)


fsspec.register_implementation("folders", NeedsFolders, clobber=True)


@pytest.mark.parametrize("scheme", ["memory", "file", "folders"])
def test_other_file_systems(tmp_path, scheme):
    url, files = f"{scheme}://{tmp_path}/s.zarr", sorted(clean(tmp_path / "in").iterdir())
    for file in (files[1], files[2], files[0]):
        build_stack(file, url, append=True)
    assert_scene(open_stack(url))


def test_other_files_on_s3_are_never_replaced(s3, tmp_path):
    s3.pipe_file("stacks/papers/coherence/notes.txt", b"mine")
    with pytest.raises(OutputExistsError, match="not a stack"):
        build_stack(clean(tmp_path), "s3://stacks/papers", overwrite=True)
    with pytest.raises(OutputError, match="s3://no-such-bucket"):
        build_stack(tmp_path, "s3://no-such-bucket/a.zarr")
    with pytest.raises(InputError, match="does not exist"):
        open_stack("s3://stacks/nothing.zarr")


def test_cluster_workers_build_the_same_stack(tmp_path, monkeypatch):
    for pair, values in zip(PAIRS, TRUTH, strict=True):
        layouts.hyp3(tmp_path / "hyp3", pair, values)
    layouts.mintpy(tmp_path / "mintpy")
    local = {name: build_stack(tmp_path / name) for name in ("hyp3", "mintpy")}
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        monkeypatch.chdir(tmp_path)  # which the workers do not follow
        result = dpm(
            "build-stack", "hyp3", "-o", "a.zarr", "--scheduler", cluster.scheduler_address
        )
        assert result.exit_code == 0
        with Client(cluster) as client:
            xr.testing.assert_equal(build_stack("mintpy", "b.zarr"), local["mintpy"])
            assert (
                sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 4
            )
    xr.testing.assert_equal(open_stack("a.zarr"), local["hyp3"])
