"""The scene as each processor delivers it, look-alike siblings included."""

import zipfile

import h5py
import numpy as np
import xarray as xr

from tests.sources.scene import (
    DAYS,
    LONLAT,
    PAIRS,
    SHAPE,
    TRUTH,
    UTM,
    centres,
    stamp,
    write,
    write_text,
)

OTHER = np.full(SHAPE, 0.123, "float32")  # passes for coherence, so only its name can exclude it
LAND = np.ones(SHAPE, "uint8")
LAND[0] = 0
HYP3_NAMES = {
    "gamma": "S1AA_{0}T135156_{1}T135157_{2}P012_INT80_G_ueF_{3}",
    "burst": "S1_136231_IW2_{0}_{1}_{2}_INT80_{3}",
    "multi": "S1_064_000000s1n00-136231s2n02-000000s3n00_IW_{0}_{1}_{2}_INT80_{3}",
    "older multi": "S1A_064_W118_2_N35_3_W117_1_N36_0_{0}_{1}_{2}_INT80_{3}",
}


def hyp3(
    folder,
    pair,
    values,
    kind="gamma",
    place=UTM,
    *,
    zipped=True,
    track=64,
    water=LAND,
    polarisation="VV",
    job="F8BF",
):
    first, second = stamp(pair).split("_")
    name = HYP3_NAMES[kind].format(first, second, polarisation, job)
    product = folder / name
    write(product / f"{name}_corr.tif", values, place, nodata=0)
    for layer in ("amp", "unw_phase", "corr_clipped"):
        write(product / f"{name}_{layer}.tif", OTHER, place)
    if water is not None:
        write(product / f"{name}_water_mask.tif", water, place)
    write_text(product / f"{name}.README.md.txt", "Baseline: 999\n")
    write_text(
        product / f"{name}.txt",
        f"Reference Granule: S1_136231_IW2_{first}T135156_VV_7C85-BURST\n"
        f"Secondary Granule: S1_136231_IW2_{second}T135157_VV_5D11-BURST\n"
        f"Reference Pass Direction: {'ASCENDING' if track == 64 else 'DESCENDING'}\n"
        f"Reference Orbit Number: {175 * 157 + 72 + track}\nBaseline: -41.5\nUTC time: 49916.5\n",
    )
    if not zipped:
        return product
    with zipfile.ZipFile(folder / f"{name}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for file in sorted(product.iterdir()):
            archive.write(file, f"{name}/{file.name}")
            file.unlink()
    product.rmdir()
    return folder / f"{name}.zip"


def licsar(frame):
    for index, (pair, values) in enumerate(zip(PAIRS, TRUTH, strict=True)):
        stem = frame / "interferograms" / stamp(pair) / stamp(pair)
        coded = values if index == 0 else np.round(values * 255).astype("uint8")
        write(stem.with_suffix(".geo.cc.tif"), coded, LONLAT, nodata=0 if index == 2 else None)
        for layer in ("filt.cc", "bovldiff.cc", "bovldiff.adf.cc", "mag_cc", "unw"):
            write(stem.with_suffix(f".geo.{layer}.tif"), OTHER, LONLAT)
        write_text(stem.with_suffix(".geo.cc.png"), "")
    write(frame / "metadata/063D_04886_161920.geo.landmask.tif", LAND.astype("float32"), LONLAT)
    write_text(frame / "metadata/metadata.txt", "master=20180101\ncenter_time=5:26:14.88\n")
    rows = (f"20180101 {day:%Y%m%d} {10 * n * n} 0\n" for n, day in enumerate(DAYS))
    write_text(frame / "metadata/baselines", "".join(rows))


def isce_raster(path, *bands, place=None):
    """Line-interleaved raw values with ISCE's two sidecars."""
    data = np.stack(bands, axis=1)
    rows, count, columns = data.shape
    size, kind = data.itemsize, {"f4": "Float32", "f8": "Float64", "i1": "Byte"}[data.dtype.str[1:]]
    placed = ""
    if place:
        numbers = ",".join(map(str, place["transform"].to_gdal()))
        placed = f"<SRS>EPSG:4326</SRS><GeoTransform>{numbers}</GeoTransform>"
    xml = "".join(
        f'<VRTRasterBand dataType="{kind}" band="{n + 1}" subClass="VRTRawRasterBand">'
        f'<SourceFilename relativeToVRT="1">{path.name}</SourceFilename><ByteOrder>LSB</ByteOrder>'
        f"<ImageOffset>{n * columns * size}</ImageOffset><PixelOffset>{size}</PixelOffset>"
        f"<LineOffset>{count * columns * size}</LineOffset></VRTRasterBand>"
        for n in range(count)
    )
    start = f'<VRTDataset rasterXSize="{columns}" rasterYSize="{rows}">'
    write_text(path.with_name(f"{path.name}.vrt"), f"{start}{placed}{xml}</VRTDataset>")
    write_text(path.with_name(f"{path.name}.xml"), "<imageFile/>")
    data.tofile(path)
    return path


def isce_scene(path, day):
    values = {
        "sensingstart": f"{day} 01:50:49.123456",
        "tracknumber": 64,
        "passdirection": "ASCENDING",
    }
    xml = "".join(f'<property name="{k}"><value>{v}</value></property>' for k, v in values.items())
    write_text(
        path,
        f'<productmanager_name><component name="burst1">{xml}</component></productmanager_name>',
    )


def geolocation_arrays(place=LONLAT, shape=SHAPE):
    longitude, latitude = np.meshgrid(*centres(place, shape))
    return latitude, longitude


def tops_stack(folder, geometry=None):
    latitude, longitude = geometry or geolocation_arrays()
    for pair, values in zip(PAIRS, TRUTH, strict=True):
        merged = folder / "merged/interferograms" / stamp(pair)
        isce_raster(merged / "fine.cor", OTHER * 8000, values)
        isce_raster(merged / "filt_fine.cor", OTHER)
        isce_raster(merged / "fine.cor.full", np.tile(OTHER, 2), np.tile(OTHER, 2))
        isce_raster(folder / "ion" / stamp(pair) / "ion_cal/raw_no_projection.cor", OTHER[:4])
    for name, values in (("lat", latitude), ("lon", longitude)):
        isce_raster(folder / f"merged/geom_reference/{name}.rdr", values)
        isce_raster(folder / f"merged/geom_reference/{name}.rdr.full", np.tile(values, 2))
    isce_raster(folder / "merged/geom_reference/shadowMask.rdr", (2 - 2 * LAND).astype("int8"))
    isce_scene(folder / "reference/IW2.xml", DAYS[0])
    for n, day in enumerate(DAYS[1:], 1):
        name = stamp((DAYS[0], day))
        write_text(
            folder / f"baselines/{name}/{name}.txt", f"swath: IW2\nBperp (average): {10 * n * n}\n"
        )


def tops_app(folder):
    for index, (pair, values) in enumerate(zip(PAIRS, TRUTH, strict=True)):
        run = folder / f"run{index}"
        isce_raster(run / "merged/topophase.cor.geo", OTHER * 8000, values, place=LONLAT)
        isce_raster(run / "merged/phsig.cor.geo", OTHER, place=LONLAT)
        isce_raster(run / "merged/topophase.cor", OTHER[:5], OTHER[:5])
        isce_scene(run / "reference/IW2.xml", pair[0])
        isce_scene(run / "secondary/IW2.xml", pair[1])
        tag = "IW-2_Bperp_at_midrange_for_first_common_burst"
        write_text(
            run / "topsProc.xml", f"<topsProc><baseline><{tag}>25.5</{tag}></baseline></topsProc>"
        )


def alos_stack(folder, values=TRUTH):
    for pair, layer in zip(PAIRS, values, strict=True):
        name = stamp(pair, "%y%m%d", "-")
        isce_raster(folder / f"pairs/{name}/insar/{name}_5rlks_28alks.cor", OTHER * 0 + 8000, layer)
        isce_raster(folder / f"pairs_ion/{name}/ion/diff_80rlks_448alks.cor", OTHER[:2])
    planes = (*geolocation_arrays(), LAND.astype("int8") - 1)
    for name, plane in zip(("lat", "lon", "wbd"), planes, strict=True):
        isce_raster(folder / f"dates_resampled/190610/insar/190610_5rlks_28alks.{name}", plane)


def mintpy(folder, place=None, **attrs):
    (folder / "inputs").mkdir(parents=True)
    if place:
        t = place["transform"]
        attrs |= {"X_FIRST": t.c, "Y_FIRST": t.f, "X_STEP": t.a, "Y_STEP": t.e}
    with h5py.File(folder / "inputs/ifgramStack.h5", "w") as file:
        file.create_dataset("coherence", data=[OTHER, *TRUTH], chunks=(3, 4, 4), compression="lzf")
        file["date"] = np.array([stamp(p).split("_") for p in [(DAYS[0], DAYS[2]), *PAIRS]], "S8")
        file["dropIfgram"], file["bperp"] = [False, True, True, True], [0.0, 10, 30, 50]
        attrs |= {"CENTER_LINE_UTC": 6649.0, "ORBIT_DIRECTION": "ASCENDING"}
        file.attrs.update({key: str(value) for key, value in attrs.items()})
    with h5py.File(folder / f"inputs/geometry{'Geo' if place else 'Radar'}.h5", "w") as file:
        file["waterMask"], file["shadowMask"] = LAND > 0, LAND > 1
        file["latitude"], file["longitude"] = geolocation_arrays()
    with h5py.File(folder / "temporalCoherence.h5", "w") as file:
        file["temporalCoherence"] = OTHER


def aria(folder, pair, values, place=LONLAT, *, job="8e00", unfiltered=True):
    folder.mkdir(exist_ok=True)
    path = (
        folder / f"S1-GUNW-A-R-064-tops-{stamp(pair[::-1])}-015052-00119W_00034N-PP-{job}-v3_0_1.nc"
    )
    x, y = centres(place, values.shape)
    layers = (
        {"unfilteredCoherence": values, "coherence": values / 2}
        if unfiltered
        else {"coherence": values}
    )
    data = xr.Dataset(
        {k: (("latitude", "longitude"), v) for k, v in layers.items()},
        {"latitude": y, "longitude": x},
    )
    encoding = {name: {"_FillValue": 0} for name in layers}
    data.to_netcdf(path, group="science/grids/data", engine="h5netcdf", encoding=encoding)
    cube = xr.Dataset({"perpendicularBaseline": (("h", "a", "b"), np.full((2, 3, 3), 12.5))})
    cube.to_netcdf(path, "a", group="science/grids/imagingGeometry", engine="h5netcdf")
    return path


def nisar(folder, pair, values):
    folder.mkdir(exist_ok=True)
    times = "_".join(f"{day:%Y%m%d}T{clock}" for day in pair for clock in ("030425", "030500"))
    with h5py.File(
        folder / f"NISAR_L2_PR_GUNW_004_143_D_069_005_4000_SH_{times}_X05010_N_F_J_001.h5", "w"
    ) as file:
        about, grids = (
            file.create_group(f"science/LSAR/{n}")
            for n in ("identification", "GUNW/grids/frequencyA")
        )
        for role, day in zip(("reference", "secondary"), pair, strict=True):
            about[f"{role}ZeroDopplerStartTime"] = np.bytes_(f"{day}T03:04:25.000000000")
        about["trackNumber"], about["orbitPassDirection"] = 143, np.bytes_("Descending")
        for name, layer in (("unwrappedInterferogram", values), ("wrappedInterferogram", OTHER)):
            group = grids.create_group(f"{name}/HH")
            group["coherenceMagnitude"] = np.where(layer > 0, layer, np.nan)
            group["xCoordinates"], group["yCoordinates"] = centres(UTM)
            group["projection"] = np.uint32(32611)
        mask = np.full(SHAPE, 0x100 + 12, "uint32")
        mask[0] = [111, 111, 111, 10, 10, 1, 1, 0, 255, 255]
        grids["unwrappedInterferogram/mask"] = mask
        grids["pixelOffsets/HH/correlationSurfacePeak"] = OTHER
        file["science/LSAR/GUNW/metadata/radarGrid/perpendicularBaseline"] = np.full((2, 2, 2), 7.0)


def snap(product, pair, values, polarisations=("VV",)):
    """``pair`` is reference then secondary."""
    months = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul"]
    first, second = (f"{day:%d}{months[day.month - 1]}{day:%Y}" for day in pair)
    bands = {f"coh_IW2_{p}_{first}_{second}": values for p in polarisations}
    bands |= {f"Phase_ifg_IW2_VV_{first}_{second}": OTHER, "layover_shadow_mask": 1 - LAND}
    for name, band in bands.items():
        write_text(
            product.with_suffix(".data") / f"{name}.hdr",
            f"ENVI\nsamples = {SHAPE[1]}\nlines = {SHAPE[0]}\nbands = 1\nheader offset = 0\n"
            "file type = ENVI Standard\ndata type = 4\ninterleave = bsq\nbyte order = 1\n"
            "map info = "
            "{Geographic Lat/Lon,6.0,5.0,-117.595,35.796,0.001,0.001,WGS84,units=Degrees}\n",
        )
        band.astype(">f4").tofile(product.with_suffix(".data") / f"{name}.img")
    times = [
        f'<MDATTR name="first_line_time">{d[:2]}-{d[2:5].upper()}-{d[5:]} 01:50:49.1</MDATTR>'
        for d in (first, second)
    ]
    write_text(
        product.with_suffix(".dim"),
        f'<Dimap_Document><MDElem name="Abstracted_Metadata">{times[0]}'
        '<MDATTR name="PASS">ASCENDING</MDATTR><MDATTR name="REL_ORBIT">64</MDATTR>'
        f'<MDElem name="Baselines"><MDElem name="Ref_{first}"><MDElem name="Secondary_{second}">'
        '<MDATTR name="Perp Baseline">30.0</MDATTR></MDElem></MDElem></MDElem></MDElem>'
        f'<MDElem name="Secondary_Metadata"><MDElem name="x">{times[1]}</MDElem></MDElem>'
        "</Dimap_Document>",
    )


def gmtsar(folder, values, place=LONLAT, engine="h5netcdf"):
    x, y = centres(place)
    grid = xr.Dataset(
        {"z": (("lat", "lon"), np.where(values > 0, values, np.nan)[::-1])},
        {"lat": y[::-1], "lon": x},
    )
    folder.mkdir(parents=True)
    grid.to_netcdf(folder / "corr_ll.grd", engine=engine)
    for name in ("corr", "mask_ll", "phasefilt_ll"):
        (grid * 0 + 0.123).to_netcdf(folder / f"{name}.grd", engine=engine)


def cube(place=LONLAT, dims=("pair", "lat", "lon")):
    x, y = centres(place)
    coords = {"pair": [stamp(pair, "%Y-%m-%d", " ") for pair in PAIRS], dims[1]: y, dims[2]: x}
    return xr.Dataset({"phase": (dims, TRUTH * 0 + 0.123), "correlation": (dims, TRUTH)}, coords)
