"""Dates in names, manifests and dates files, as people really write them."""

from datetime import date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dpm.core.errors import InputError
from dpm.pipeline.build import build_stack
from dpm.sources.dates import Moment, two_dates
from dpm.sources.npy import read_dates
from dpm.sources.table_dates import TableCell, parse_dates
from tests.sources.scene import DAYS, PAIRS, TRUTH, assert_scene, write

times = st.datetimes(datetime(1991, 1, 1), datetime(2060, 1, 1)).map(
    lambda t: t.replace(microsecond=0)
)
pairs = st.lists(times, min_size=2, max_size=2, unique_by=datetime.date)


@given(
    pairs,
    st.sampled_from(
        [
            "%Y%m%d",
            "%Y-%m-%d",
            "%Y_%m_%d",
            "%d%b%Y",
            "%Y%m%dT%H%M%S",
            "%Y-%m-%d-%H%M%S",
            "%Y-%m-%dT%H:%M:%S",
        ]
    ),
    st.sampled_from(["_", "-", "__", " ", "_to_"]),
    st.sampled_from(["{}.tif", "S1_136231_IW2_{}_VV_INT80_8E81", "coh{}_8rlks.geo.cc.TIF"]),
)
def test_names_give_their_two_dates_in_order(pair, form, link, template):
    expected = sorted(Moment.of(time if "%H" in form else time.date()) for time in pair)
    assert two_dates(template.format(link.join(f"{t:{form}}" for t in pair))) == tuple(expected)


@given(st.text("0123456789T_-:Jul ", max_size=50))
def test_any_name_gives_an_ordered_pair_or_none(name):
    found = two_dates(name)
    assert found is None or found[0].day < found[1].day


@pytest.mark.parametrize(
    "name", ["04072019_16072019", "20191301_20191313", "20190704", "20240101_20190704_20190716"]
)
def test_names_that_are_no_pair(name):
    assert two_dates(name) is None


@given(
    st.lists(times, min_size=1, max_size=4),
    st.sampled_from(
        [
            "%Y-%m-%d",
            "%Y%m%d",
            "%Y/%m/%d",
            "%d.%m.%Y",
            "%d %b %Y",
            "%B %d, %Y",
            "%d-%b-%Y",
            "%d%b%Y",
            "%Y-%m-%d 00:00:00",
            "%d/%m/%Y",
            "%m/%d/%Y",
            "%d-%m-%y",
            "%m/%d/%y",
        ]
    ),
)
def test_table_dates_are_right_or_called_ambiguous(values, form):
    cells = [TableCell(line, f"{value:{form}}") for line, value in enumerate(values)]
    try:
        outcome = parse_dates(cells, "dates.txt")
    except InputError as error:
        outcome = str(error)
    if isinstance(outcome, str):
        assert "ambiguous" in outcome
        assert form in ("%d/%m/%Y", "%m/%d/%Y", "%d-%m-%y", "%m/%d/%y")
    else:
        assert outcome == [Moment.of(value.date()) for value in values]


@pytest.mark.parametrize(
    "text",
    [
        "2019-07-04T13:51:56Z",
        "2019-07-04 15:51:56+02:00",
        "20190704T135156",
        "4 July 2019 1:51:56 PM UTC",
    ],
)
def test_table_times_are_utc(text):
    assert parse_dates([TableCell(1, text)], "x") == [
        Moment(datetime(2019, 7, 4, 13, 51, 56), True)
    ]


@pytest.mark.parametrize(
    "text", ["43650", "July 2019", "190704", "2019-07-04 13:51 CST", "", "2019-02-30"]
)
def test_unclear_table_dates_are_refused(text):
    with pytest.raises(InputError, match="line 7"):
        parse_dates([TableCell(7, text)], "x")


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("path,start,end\n", "{0},{1},{2}\n"),
        ("\ufeffPath; Start Date; END\r\n", "{0}; {1:%d.%m.%Y}; {2:%d.%m.%Y}\r\n;;\r\n"),
        (
            "Pairs for the quake\n\nend\tnote\tfile\tstart\n",
            "{2:%m/%d/%Y}\tok\t.\\{0}\t{1:%m/%d/%Y}\n",
        ),
        ('sep=,\n"path","start","end"\n', '"{0}","{1:%B %d, %Y}","{2:%d %b %Y}"\n\n'),
    ],
)
def test_manifests_as_people_save_them(tmp_path, header, row):
    names = [write(tmp_path / f"é {n}.TIF", values).name for n, values in enumerate(TRUTH)]
    text = header + "".join(
        row.format(name, *pair) for name, pair in zip(names, PAIRS, strict=True)
    )
    (tmp_path / "pairs.CSV").write_bytes(text.encode())
    assert_scene(build_stack(tmp_path / "pairs.CSV"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"path,start,end\na.tif,01/02/2024,01/03/2024", "line 2: '01/02/2024' is ambiguous"),
        (b"path,start,end\nb.tif,2024-01-01,2024-01-13", r"line 2: .*b\.tif is not a file"),
        (b"path,start,end\na.tif,2024-01-01", "line 2"),
        (b"path,start,end\na.tif,20240101,20240113\na.tif,20240113,20240125", "two pairs of dates"),
        (b"a.tif,2024-01-01,2024-01-13", "no header row"),
        ("path,start,end".encode("utf-16"), "UTF-8"),
    ],
)
def test_bad_manifests_name_the_cause(tmp_path, text, message):
    write(tmp_path / "a.tif", TRUTH[0])
    (tmp_path / "pairs.csv").write_bytes(text)
    with pytest.raises(InputError, match=message):
        build_stack(tmp_path / "pairs.csv")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffAcquisitions\r\n\r\n" + "".join(f"{day:%d/%m/%Y};\r\n" for day in DAYS),
        ", ".join(f"{day:%Y%m%d}" for day in DAYS),
        "".join(f"{day:%B %d, %Y}\n" for day in DAYS),
        ",date\n" + "".join(f"{n},{day}\n" for n, day in enumerate(DAYS)),
        "".join(f"{start} {end}\n" for start, end in PAIRS),
        "".join(f"{start:%Y%m%d}_{end:%Y%m%d}\n" for start, end in PAIRS),
        "".join(f"{start:%Y%m%d}-{end:%Y%m%d}\n" for start, end in PAIRS),
    ],
)
def test_dates_files_as_people_save_them(tmp_path, text):
    (tmp_path / "dates.txt").write_bytes(text.encode())
    assert read_dates(tmp_path / "dates.txt") == [tuple(map(Moment.of, pair)) for pair in PAIRS]


def test_dates_out_of_order_are_refused(tmp_path):
    (tmp_path / "dates.txt").write_text(f"{date(2020, 2, 1)}\n{date(2020, 1, 1)}\n")
    with pytest.raises(InputError, match=r"line 2.*oldest first"):
        read_dates(tmp_path / "dates.txt")
