"""Reading the tags of a map. Any of them may be absent."""

import json
from collections.abc import Mapping
from contextlib import suppress

from dpm.core.errors import InputError
from dpm.products.preflight import PairInfo
from dpm.sources.dates import Moment, two_dates
from dpm.stack.pairs import parse_event

_ROLES = {"extra": "extra_pairs", "history": "history_pairs", "event": "event_pair"}


def event_time(attrs: Mapping[str, str]) -> Moment | None:
    with suppress(InputError):
        return parse_event(attrs.get("event", ""))
    return None


def pairs_used(attrs: Mapping[str, str]) -> list[PairInfo]:
    medians = json.loads(attrs.get("pair_medians", "{}"))
    return [
        PairInfo(*dates, role=role, median_coherence=medians.get(label))
        for role, key in _ROLES.items()
        for label in attrs.get(key, "").split(",")
        if (dates := two_dates(label))
    ]


def false_alarm_rates(attrs: Mapping[str, str]) -> list[float] | None:
    """Measured shares of undamaged pixels above each threshold."""
    return json.loads(attrs.get("false_alarm_rates", "null"))
