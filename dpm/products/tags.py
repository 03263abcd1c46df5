"""Reading the tags of a map. Any of them may be absent."""

import json
import re
from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd

_PAIR = re.compile(r"(\d{8}(?:T\d{4,6})?)_(\d{8}(?:T\d{4,6})?)")


class Span(NamedTuple):
    label: str
    start: pd.Timestamp
    end: pd.Timestamp


def event_time(attrs: Mapping[str, str]) -> pd.Timestamp | None:
    """UTC, without a zone."""
    time = pd.to_datetime(attrs.get("event", ""), utc=True, errors="coerce", format="ISO8601")
    return None if pd.isna(time) else time.tz_localize(None)


def pair_spans(attrs: Mapping[str, str], key: str) -> list[Span]:
    return [
        Span(match[0], pd.Timestamp(match[1]), pd.Timestamp(match[2]))
        for match in _PAIR.finditer(attrs.get(key, ""))
    ]


def pair_medians(attrs: Mapping[str, str]) -> dict[str, float]:
    medians = json.loads(attrs.get("pair_medians", "{}"))
    return {label: value for label, value in medians.items() if pd.notna(value)}


def false_alarm_rates(attrs: Mapping[str, str]) -> list[float] | None:
    """Measured shares of undamaged pixels above each threshold."""
    return json.loads(attrs.get("false_alarm_rates", "null"))
