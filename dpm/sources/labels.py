"""Damage assessments as Copernicus EMS and UNOSAT publish them."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

import geopandas as gpd
import pandas as pd

from dpm.core.atomic import as_path
from dpm.core.errors import InputError
from dpm.core.progress import log
from dpm.geo.layers import reading
from dpm.geo.vectors import MAX_UNZIPPED_BYTES, VectorLike, layer_names, read_vectors, vector_name


class Grade(IntEnum):
    UNRATED = -1
    INTACT = 0
    POSSIBLE = 1
    DAMAGED = 2
    DESTROYED = 3


# The digits are UNOSAT's codes. Its tables differ between files, so others are refused.
_SPELLINGS = {
    Grade.DESTROYED: "destroyed, completely destroyed, 1",
    Grade.DAMAGED: "damaged, highly damaged, moderately damaged, severe damage, moderate damage, "
    "severely damaged, 2, 3",
    Grade.POSSIBLE: "possibly damaged, possible damage, negligible to slight damage, 4",
    Grade.INTACT: "no visible damage, not affected, no damage, 6",
    Grade.UNRATED: ", unknown, null, not applicable, not analysed, impact crater damage to road, "
    "impact crater damage to field, impact crater, 5, 7",
}
_GRADES = {text: grade for grade, texts in _SPELLINGS.items() for text in texts.split(", ")}
_UNOSAT_COLUMN = re.compile(r"(?:main_?d(?:mg|am)[a-z_]*?|damagelev[a-z]*?)(?:_?(\d+))?", re.I)
_EMS_COLUMN = re.compile(r"damage_gra(?:de)?|grading", re.I)
_GROUP_COLUMN = re.compile(r"grouped_da[a-z_]*", re.I)
_GRADE_LIKE = re.compile(r"damag|dmg|grad|destr", re.I)

_ASSESSED = re.compile(r"area_?of_?interest|analysis_?extent|analy[sz]ed_?area", re.I)
_SKIPPED = re.compile(r"not_?analy[sz]ed|cloud", re.I)
_BUILDINGS = re.compile(r"built_?up|settlements", re.I)
_SUFFIXES = (".gpkg", ".gdb", ".geojson", ".json", ".shp")  # the first is read, among copies


@dataclass(frozen=True)
class Labels:
    """Graded places, the ground that was assessed, and holes in it. All in degrees."""

    places: gpd.GeoSeries
    grades: pd.Series
    assessed: gpd.GeoSeries
    skipped: gpd.GeoSeries


@dataclass(frozen=True, eq=False)
class _Part:
    """One layer of a product."""

    name: str
    source: VectorLike
    layer: str | None = None

    @cached_property
    def frame(self) -> gpd.GeoDataFrame:
        frame = read_vectors(self.source, "truth", self.layer)
        return frame[~(frame.geometry.isna() | frame.geometry.is_empty)].to_crs(4326)


def read_labels(source: VectorLike, *, field: str | None = None) -> Labels:
    """Read features, a vector file, or a product's folder or zip. ``field`` names their grades.

    The area of interest is taken from the same product, also from beside a single file.
    """
    name = vector_name(source, "truth")
    with TemporaryDirectory() as scratch:
        if isinstance(source, str | os.PathLike):
            path = _unzipped(as_path(source), Path(scratch))
            layers = list(_layers(path))
            beside = layers if path.is_dir() else [*layers, *_neighbours(path)]
        else:
            layers = beside = [_Part(name, source)]
        graded = _graded(layers, field, name)
        labels = Labels(
            pd.concat([part.frame.geometry for part in graded], ignore_index=True),
            pd.concat([_grades(part.frame, field, name) for part in graded], ignore_index=True),
            _areas(beside, _ASSESSED, graded),
            _areas(beside, _SKIPPED, graded),
        )
    counts = labels.grades.value_counts().sort_index(ascending=False)
    log.info("Labels: %s.", ", ".join(f"{n:,} {Grade(g).name.lower()}" for g, n in counts.items()))
    return labels


def _unzipped(path: Path, folder: Path) -> Path:
    if path.suffix.lower() != ".zip":
        return path
    with reading(path, "or unzip it yourself"), ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNZIPPED_BYTES:
            raise InputError(f"{path} unzips to over 8 GB. Name the layer of labels alone.")
        if any(member.flag_bits & 1 for member in archive.infolist()):
            raise ValueError("it needs a password")
        archive.extractall(folder)
    return folder


def _layers(source: Path) -> Iterator[_Part]:
    """Those that hold features. A product ships each in several formats: it is listed once."""
    if source.is_dir() and source.suffix.lower() != ".gdb":
        formats: dict[tuple[Path, str], str] = {}
        for suffix in _SUFFIXES:
            for file in sorted(source.rglob(f"[!.]*{suffix}"), key=str):
                for part in _layers(file):
                    if formats.setdefault((file.parent, part.name.lower()), suffix) == suffix:
                        yield part
        return
    names = []
    # A .json may be a product's metadata.
    with suppress(*([InputError] if source.suffix.lower() == ".json" else [])):
        names = layer_names(source)
    single = len(names) == 1 and source.suffix.lower() not in (".gpkg", ".gdb")
    yield from (_Part(source.stem if single else str(name), source, name) for name in names)


def _neighbours(file: Path) -> Iterator[_Part]:
    for other in sorted(file.parent.iterdir()):
        is_area = _ASSESSED.search(other.stem) or _SKIPPED.search(other.stem)
        if is_area and other.suffix.lower() in _SUFFIXES and not other.name.startswith("."):
            yield from _layers(other)


def _graded(layers: list[_Part], field: str | None, path: str) -> list[_Part]:
    """The layers of labels: buildings where a product also grades roads and land."""
    layers = [a for a in layers if not (_ASSESSED.search(a.name) or _SKIPPED.search(a.name))]
    if len(layers) != 1:
        layers = [layer for layer in layers if _grade_columns(layer.frame, field)]
        layers = [layer for layer in layers if _BUILDINGS.search(layer.name)] or layers
    if not layers:
        raise InputError(
            f"{path} holds no layer of damage grades. Name a Copernicus EMS grading product or "
            "its builtUp file, a UNOSAT assessment, or a raster that is 1 where damaged."
        )
    products: dict[str, set[str]] = {}
    for layer in layers:
        if match := re.match(r"(EMSR\d+_[^_]+)_(.*?)(?:built|settle)", layer.name, re.I):
            products.setdefault(match[1], set()).add(match[2].strip("_"))
    for area, versions in products.items():
        if len(versions) > 1:
            raise InputError(
                f"{path} assesses {area} more than once ({', '.join(sorted(versions))}). "
                "Name one product's builtUp file."
            )
    log.info("Reading labels from %s.", ", ".join(layer.name for layer in layers))
    return layers


def _areas(layers: list[_Part], kind: re.Pattern, graded: list[_Part]) -> gpd.GeoSeries:
    """Polygons of the layers whose names, up to ``kind``, begin a graded layer's name."""
    found = [
        layer
        for layer in layers
        if (match := kind.search(layer.name))
        and any(each.name.startswith(layer.name[: match.start()]) for each in graded)
    ]
    if not found:
        return gpd.GeoSeries([], crs=4326)
    names = ", ".join(dict.fromkeys(layer.name for layer in found))
    log.info("%s ground: %s.", "Assessed" if kind is _ASSESSED else "Skipped", names)
    return pd.concat([layer.frame.geometry for layer in found], ignore_index=True)


def _grade_columns(frame: gpd.GeoDataFrame, field: str | None) -> list[str]:
    """In the order of the surveys."""
    columns = [column for column in frame.columns if isinstance(column, str)]
    if field:
        return [column for column in columns if column.lower() == field.lower()]
    surveys = {c: int(m[1] or 0) for c in columns if (m := _UNOSAT_COLUMN.fullmatch(c))}
    ems = [column for column in columns if _EMS_COLUMN.fullmatch(column)]
    return ems[:1] or sorted(surveys, key=surveys.__getitem__)


def _grades(frame: gpd.GeoDataFrame, field: str | None, path: str) -> pd.Series:
    names = tuple(str(name) for name in frame.columns if name != frame.geometry.name)
    columns = _grade_columns(frame, field)
    if not columns:
        if field or any(map(_GRADE_LIKE.search, names)):
            raise InputError(
                f"{path} has no column of grades called {field or 'as EMS or UNOSAT call theirs'}. "
                f"Name one with `field`, from: {', '.join(names)}."
            )
        log.info("%s has no grades, so every feature counts as damage.", path)
        return pd.Series(Grade.DAMAGED, frame.index)
    if len(columns) > 1:
        log.info("Taking each site's latest grade from %s. `field` picks one.", ", ".join(columns))
    grades = pd.Series(Grade.UNRATED, frame.index)
    for column in columns:
        survey = _decode(frame[column], path)
        grades = grades.where(survey == Grade.UNRATED, survey)
    for column in filter(_GROUP_COLUMN.fullmatch, names):
        group = _normalised(frame[column])
        grades = grades.where(group.isin(["", "1"]) | group.str.contains("building"), Grade.UNRATED)
    return grades


def _decode(column: pd.Series, path: str) -> pd.Series:
    texts, name = _normalised(column), str(column.name)
    if _UNOSAT_COLUMN.fullmatch(name):
        known = _GRADES
    else:  # UNOSAT's codes mean nothing elsewhere, where 1 can only be "yes"
        known = {text: grade for text, grade in _GRADES.items() if not text.isdigit()}
        if not _EMS_COLUMN.fullmatch(name):
            known |= dict.fromkeys(("1", "true", "yes"), Grade.DAMAGED)
            known |= dict.fromkeys(("0", "false", "no"), Grade.INTACT)
    if unknown := sorted(set(map(str, column[~texts.isin(list(known))]))):
        raise InputError(
            f"{path}: the column {name} holds unknown grades: {', '.join(map(repr, unknown[:8]))}. "
            "Change them to Destroyed, Damaged, Possibly damaged, No visible damage or Unknown."
        )
    return texts.map(known).astype(int)


def _normalised(column: pd.Series) -> pd.Series:
    texts = column.astype("string").fillna("").str.lower().str.replace(r"\.0$", "", regex=True)
    return texts.str.replace(r"[\s_()<>]+", " ", regex=True).str.strip()
