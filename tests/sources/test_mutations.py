"""Whatever is done to a name or a small file, the result is a stack or a clear error."""

import random
import re
import shutil
from functools import partial

import numpy as np
import pytest

from dpm.core.errors import InputError
from dpm.pipeline.build import build_stack
from dpm.stack.store import open_stack
from tests.sources import layouts
from tests.sources.scene import DAYS, LONLAT, PAIRS, TRUTH, clean, write, write_text

ROUNDS = 12
WORDS = [
    b"",
    b"0",
    b"-1",
    b"nan",
    b"1e999",
    b"99999999999",
    b"\0",
    b"\xff",
    b'"',
    b"\n",
    b"<",
    b"[]",
    b"null",
]


def gmtsar(folder):
    layouts.gmtsar(folder / "2019160_2019172", TRUTH[0])
    write_text(folder / "2019160_2019172/a.PRM", "SC_identity = 10\nSC_clock_start = 2019160.5\n")
    write_text(folder / "baseline_table.dat", "S1_20190610_ALL_F2 2019160.5 0 0 1\n")


def manifest(folder):
    write(folder / "a.tif", TRUTH[0])
    write_text(
        folder / "manifest.csv",
        "path,start,end,band,baseline\na.tif,2019-06-10 12:00,22/06/2019,1,2\n",
    )


def npy(folder):
    write_text(folder / "dates.txt", "\n".join(map(str, DAYS)))
    np.save(folder / "a.npy", TRUTH.transpose(1, 2, 0))


# What to write, and which of its files to mutate.
LAYOUTS = {
    "hyp3": (
        lambda folder: layouts.hyp3(folder, PAIRS[0], TRUTH[0], zipped=False),
        r"F8BF(\.txt|_corr.tif)",
    ),
    "licsar": (layouts.licsar, "metadata"),
    "isce": (layouts.tops_stack, r"IW2|\.txt|(fine.cor|rdr)\.vrt"),
    "snap": (lambda folder: layouts.snap(folder / "x", PAIRS[0], TRUTH[0]), r"\.dim|coh"),
    "rasters": (lambda folder: clean(folder, LONLAT), "tif"),
    "gmtsar": (gmtsar, "PRM|dat"),
    "manifest": (manifest, "csv"),
    "npy": (npy, "."),
}


def mutated(data, rng):
    start = rng.randrange(len(data) + 1)
    return data[:start] + rng.choice(WORDS) + data[start + rng.choice([0, 1, 2, 8]) :]


def assert_coherence_or_a_clear_error(action, folder):
    """Only an input error will do. It must name a file here, in sentences and not in Python."""
    try:
        values = action()["coherence"].values
    except InputError as error:
        message = str(error)
    else:
        assert ((values > 0) & (values <= 1) | np.isnan(values)).all()
        return
    assert str(folder) in message or any(path.name in message for path in folder.rglob("*"))
    assert not re.search(r"NoneType|has no attribute|index out of range|unpack \(", message)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_mutated_inputs(tmp_path, layout):
    make, pattern = LAYOUTS[layout]
    make(tmp_path / "original")
    rng = random.Random(layout)
    for attempt in range(ROUNDS):
        folder = shutil.copytree(tmp_path / "original", tmp_path / str(attempt))
        files = (path for path in sorted(folder.rglob("*")) if path.is_file())
        file = rng.choice([f for f in files if re.search(pattern, str(f.relative_to(folder)))])
        if attempt % 4:
            file.write_bytes(mutated(file.read_bytes(), rng))
        else:
            name = mutated(file.name.encode(), rng).replace(b"\0", b"").decode(errors="ignore")
            file.rename(file.with_name(name or "x"))
        assert_coherence_or_a_clear_error(partial(build_stack, folder), folder)


def test_mutated_stack_index(tmp_path):
    build_stack(clean(tmp_path / "in"), tmp_path / "stack.zarr")
    index, rng = tmp_path / "stack.zarr/.zmetadata", random.Random(0)
    metadata, mark, own = index.read_bytes().rpartition(b'"dpm":')
    for _ in range(20 * ROUNDS):
        index.write_bytes(metadata + mark + mutated(own, rng))
        assert_coherence_or_a_clear_error(partial(open_stack, tmp_path / "stack.zarr"), tmp_path)
