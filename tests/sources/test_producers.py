"""Each producer's native layout gives the same stack as clean GeoTIFFs."""

import json

import numpy as np
import pytest
import xarray as xr

from dpm.core.errors import InputError
from dpm.geo.grid import grid_of
from dpm.pipeline.build import build_stack
from tests.sources import layouts
from tests.sources.layouts import OTHER
from tests.sources.scene import (
    DAYS,
    LONLAT,
    PAIRS,
    RADAR,
    TRUTH,
    UTM,
    assert_scene,
    assert_values,
    clean,
    stamp,
    without,
    write,
    write_text,
)

MASKED = without(0)
SCENE = list(zip(PAIRS, TRUTH, strict=True))


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "données #1 (été)!"


def clocks(stack):
    assert stack["start_has_time"].all()
    assert stack["end_has_time"].all()
    return {str(time)[11:19] for key in ("start", "end") for time in stack[key].values}


def baselines(stack):
    return stack["perpendicular_baseline"].values.tolist()


def test_clean_geotiffs(folder):
    stack = build_stack(clean(folder))
    assert_scene(stack)
    assert not stack["start_has_time"].any()


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("kind", layouts.HYP3_NAMES)
def test_hyp3(folder, kind, zipped):
    for pair, values in SCENE:
        layouts.hyp3(folder, pair, values, kind, zipped=zipped)
    stack = build_stack(folder)
    assert_scene(stack, UTM, MASKED)
    assert clocks(stack) == {"13:51:56", "13:51:57"}
    assert baselines(stack) == [-41.5] * 3
    assert (stack.attrs["track"], stack.attrs["direction"]) == ("64", "ascending")
    assert stack.attrs["estimator"] == ("unfiltered" if kind == "gamma" else "filtered")
    assert_scene(build_stack(folder, producer_masks=False))


def test_licsar(folder):
    layouts.licsar(folder)
    for inputs in (folder, folder / "interferograms", list(folder.glob("*/*/*.geo.cc.tif"))):
        stack = build_stack(inputs)
        assert_scene(stack, LONLAT, MASKED)
        assert clocks(stack) == {"05:26:14"}
        assert baselines(stack) == [10, 30, 50]
        assert (stack.attrs["track"], stack.attrs["direction"]) == ("63", "descending")
    assert_values(
        build_stack(folder, estimator="filtered"), without(0, values=np.array([OTHER] * 3))
    )


def test_gamma(folder):
    for pair, values in SCENE:
        name = f"cropA_{stamp(pair, link='-')}_VV_8rlks"
        tags = {
            "FIRST_DATE": pair[0],
            "SECOND_DATE": pair[1],
            "FIRST_TIME": "00:40:21",
            "SECOND_TIME": "00:40:21",
        }
        write(folder / f"{name}_flat_eqa_cc.TIF", values, LONLAT, tags=tags)
        write(folder / f"{name}_eqa_unw.tif", OTHER, LONLAT)
        write(folder / f"{name}_adf_eqa_cc.tif", OTHER, LONLAT)
    stack = build_stack(folder)
    assert_scene(stack, LONLAT)
    assert clocks(stack) == {"00:40:21"}


def test_dolphin(folder):
    for pair, values in SCENE:
        write(folder / f"interferograms/{stamp(pair)}.int.cor.tif", values)
        write(folder / f"interferograms/{stamp(pair)}.int.tif", OTHER.astype("complex64"))
        write(folder / f"interferograms/{stamp(pair)}.int.masked.cor.tif", OTHER)
        write(folder / f"unwrapped/{stamp(pair)}.unw.conncomp.tif", OTHER)
        write(folder / f"timeseries/{stamp(pair)}.tif", OTHER)
    for name in ("temporal_coherence_average", "similarity"):
        write(folder / f"interferograms/{name}_{stamp((DAYS[0], DAYS[3]))}.tif", OTHER)
    stack = build_stack(folder)
    assert_scene(stack)
    assert stack.attrs["estimator"] == "phase-linked"


def test_aria_tools(folder):
    for pair, values in SCENE:
        write(folder / "coherence" / stamp(pair[::-1]), values, LONLAT, "ENVI")
        write(folder / "unwrappedPhase" / stamp(pair[::-1]), OTHER, LONLAT, "ENVI")
        write(folder / "connectedComponents" / stamp(pair[::-1]), OTHER, LONLAT, "ENVI")
    assert_scene(build_stack(folder), LONLAT)


def test_isce_tops_stack(folder):
    layouts.tops_stack(folder)
    stack = build_stack(folder)
    assert_scene(stack, RADAR, MASKED)
    assert clocks(stack) == {"01:50:49"}
    assert baselines(stack) == [10, 30, 50]
    np.testing.assert_allclose(
        [stack["latitude"], stack["longitude"]], layouts.geolocation_arrays(), atol=1e-5
    )


def test_isce_tops_app(folder):
    layouts.tops_app(folder)
    stack = build_stack(folder)
    assert_scene(stack, LONLAT)
    assert baselines(stack) == [25.5] * 3
    assert stack.attrs["track"] == "64"


def test_isce_alos_stack(folder):
    layouts.alos_stack(folder)
    stack = build_stack(folder)
    assert_scene(stack, RADAR, MASKED)
    assert "latitude" in stack.coords


def test_isce_with_only_its_xml(folder):
    for pair, values in SCENE:
        write(folder / f"Igrams/{stamp(pair)}/filt_{stamp(pair)}.cor", values, {}, "ISCE")
    assert_scene(build_stack(folder), RADAR)


@pytest.mark.parametrize(
    ("place", "attrs"),
    [(None, {}), (LONLAT, {}), (UTM, {"EPSG": 32611}), (UTM, {"UTM_ZONE": "11N"})],
)
def test_mintpy(folder, place, attrs):
    layouts.mintpy(folder, place, **attrs)
    stack = build_stack(folder)
    assert_scene(stack, place or RADAR, MASKED)
    assert clocks(stack) == {"01:50:49"}
    assert baselines(stack) == [10, 30, 50]
    assert ("latitude" in stack.coords) == (place is None)
    assert "dropped from the network in MintPy" in json.loads(stack.attrs["left_out"]).values()


def test_aria(folder):
    for pair, values in SCENE:
        layouts.aria(folder, pair, values)
    stack = build_stack(folder)
    assert_scene(stack, LONLAT)
    assert clocks(stack) == {"01:50:52"}
    assert baselines(stack) == [12.5] * 3
    assert_values(build_stack(folder, estimator="filtered"), TRUTH / 2)


def test_nisar(folder):
    for pair, values in SCENE:
        layouts.nisar(folder, pair, values)
    stack = build_stack(folder)
    assert_scene(stack, UTM, MASKED)
    assert clocks(stack) == {"03:04:25"}
    assert baselines(stack) == [7] * 3
    assert (stack.attrs["track"], stack.attrs["polarisation"]) == ("143", "HH")
    wrapped = build_stack(folder, variable="wrappedInterferogram", producer_masks=False)
    assert_values(wrapped, [OTHER] * 3)


def test_snap(folder):
    for index, (pair, values) in enumerate(SCENE):
        layouts.snap(folder / f"product{index}", pair[::-1] if index == 1 else pair, values)
    for inputs in (folder, list(folder.glob("*.dim"))):
        stack = build_stack(inputs)
        assert_scene(stack, LONLAT, MASKED)
        assert clocks(stack) == {"01:50:49"}
        assert baselines(stack) == [30, -30, 30]


@pytest.mark.parametrize("engine", ["h5netcdf", "scipy"])
def test_gmtsar(folder, engine):
    numbers = {day: int(f"{day:%Y%j}") - 1 for day in DAYS}
    for pair, values in SCENE:
        run = folder / "intf" / f"{numbers[pair[0]]}_{numbers[pair[1]]}"
        layouts.gmtsar(run, values, engine=engine)
        for day in pair:
            write_text(
                run / f"S1_{day:%Y%m%d}_ALL_F2.PRM",
                f"SC_clock_start\t= {numbers[day]}.25\norbdir = A\n",
            )
    rows = (
        f"S1_{day:%Y%m%d}_ALL_F2 {numbers[day]}.25 0 0 {10 * n * n}\n" for n, day in enumerate(DAYS)
    )
    write_text(folder / "baseline_table.dat", "".join(rows))
    stack = build_stack(folder)
    assert_scene(stack, LONLAT)
    assert clocks(stack) == {"06:00:00"}
    assert baselines(stack) == [10, 30, 50]


@pytest.mark.parametrize("flipped", [(), ("lat",), ("lat", "lon")])
@pytest.mark.parametrize("form", ["object", "dask", "netcdf4", "netcdf3", "zarr"])
def test_cube(folder, form, flipped):
    data = layouts.cube().isel(dict.fromkeys(flipped, slice(None, None, -1)))
    folder.mkdir()
    if form == "zarr":
        data.to_zarr(folder / "cube.zarr", zarr_format=2)
    elif form.startswith("netcdf"):
        data.transpose("lon", "lat", "pair").to_netcdf(
            folder / "cube.nc", engine="scipy" if form == "netcdf3" else "h5netcdf"
        )
    inputs = {"object": data, "dask": data["correlation"].chunk(pair=2)}.get(form, folder)
    assert_scene(build_stack(inputs), LONLAT)


def test_cube_with_date_coordinates_and_a_crs():
    starts, ends = np.array(PAIRS, "M8[ns]").T
    data = layouts.cube(UTM, ("pair", "y", "x")).drop_vars("pair")
    data = data.assign_coords(ref=("pair", starts), rep=("pair", ends)).assign_attrs(
        crs="EPSG:32611"
    )
    assert_scene(build_stack(data))


def test_a_stack_and_its_single_pairs_are_inputs_too(folder):
    stack = build_stack(clean(folder / "in"), folder / "stack.zarr")
    assert_scene(build_stack(folder / "stack.zarr"))
    assert_scene(build_stack([stack["coherence"][index] for index in (2, 0, 1)]))
    assert_scene(build_stack(folder))  # found in a folder, dpm's own output is passed over


def test_cube_with_two_candidates_asks_which():
    data = layouts.cube().rename(phase="coh_vh")
    with pytest.raises(InputError, match="`variable`: coh_vh, correlation"):
        build_stack(data)
    assert_scene(build_stack(data, variable="correlation"), LONLAT)


def test_cube_with_uneven_coordinates_is_refused():
    with pytest.raises(InputError, match="not evenly spaced"):
        build_stack(layouts.cube().isel(lon=[0, 1, 5]))


def test_cube_in_radar_geometry_keeps_its_lookups():
    latitude, longitude = layouts.geolocation_arrays()
    planes = {"lat": (("y", "x"), latitude), "lon": (("y", "x"), longitude)}
    stack = build_stack(
        xr.DataArray(
            TRUTH, dims=("pair", "y", "x"), coords={"pair": [stamp(p) for p in PAIRS], **planes}
        )
    )
    assert_scene(stack, RADAR)
    np.testing.assert_allclose(stack["longitude"], longitude, atol=1e-5)


def test_npy(folder):
    dates = write_text(folder / "acquisitions.txt", "\n".join(map(str, DAYS)))
    np.save(folder / "coherence.npy", TRUTH.transpose(1, 2, 0))
    assert grid_of(build_stack(folder / "coherence.npy", dates=dates)).crs is None
    assert_scene(
        build_stack(folder / "coherence.npy", dates=dates, like=write(folder / "like.tif", OTHER))
    )
    with pytest.raises(InputError, match="`dates`"):
        build_stack(folder / "coherence.npy")
    with pytest.raises(InputError, match="8 × 10 pixels"):
        build_stack(
            folder / "coherence.npy", dates=dates, like=write(folder / "small.tif", OTHER[:4])
        )
    np.save(folder / "coherence.npy", TRUTH)
    with pytest.raises(InputError, match=r"rows, columns, pairs"):
        build_stack(folder / "coherence.npy", dates=dates)


def test_manifest(folder):
    write(folder / "all.tif", TRUTH)
    rows = (
        f"all.tif,{start},{end},{band},{band}.5\n" for band, (start, end) in enumerate(PAIRS, 1)
    )
    manifest = write_text(folder / "pairs.csv", "path,start,end,band,baseline\n" + "".join(rows))
    for inputs in (manifest, folder):
        stack = build_stack(inputs)
        assert_scene(stack)
        assert baselines(stack) == [1.5, 2.5, 3.5]


def test_folder_dates_apply_only_to_a_folder_of_one_pair(folder):
    project = folder / "quake_20190101_20191231"
    write(project / "buildings.tif", OTHER)
    for pair, values in SCENE:
        run = project / f"S1_InSAR_{stamp(pair, '%Y-%m-%d-063730', '__')}"
        write(run / "coh_vv.tif", values)
        write(run / "slope.tif", OTHER)
    stack = build_stack(project)
    assert_scene(stack)
    assert clocks(stack) == {"06:37:30"}
