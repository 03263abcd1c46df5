"""What a stack holds, as text and as JSON."""

from dataclasses import dataclass, field
from datetime import date
from typing import Any

from odc.geo.geobox import GeoBox

from dpm.geo.longitudes import Bounds, describe
from dpm.sources.dates import Moment, PairDates
from dpm.stack.messages import counted, describe_grid, left_out_lines


@dataclass(frozen=True, kw_only=True)
class PairInfo(PairDates):
    """``role`` is event, history or extra; ``coverage`` is the share of the grid with data."""

    role: str | None
    median_coherence: float | None
    coverage: float | None = None
    valid_pixels: int | None = None
    perpendicular_baseline: float | None = None
    files: list[str] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        dates = {"start": str(self.start), "end": str(self.end), "days": self.temporal_baseline}
        return {"label": self.label} | vars(self) | dates

    def __str__(self) -> str:
        median, baseline = self.median_coherence, self.perpendicular_baseline
        return (
            f"{self.label}  {self.temporal_baseline:>4}  {self.coverage:>8.1%}  "
            f"{'-' if median is None else f'{median:.2f}':>6}  "
            f"{'-' if baseline is None else f'{baseline:.0f} m':>8}  "
            f"{(self.role or '') if self.valid_pixels else 'empty'}"
        ).rstrip()


@dataclass(frozen=True)
class StackInfo:
    grid: GeoBox
    footprint: Bounds | None
    acquisition: dict[str, str]
    pairs: list[PairInfo]
    left_out: dict[str, str]
    event: Moment | None

    @property
    def gaps(self) -> list[tuple[date, date]]:
        """The spans of days that no pair with data covers."""
        spans = sorted(pair.days for pair in self.pairs if pair.valid_pixels)
        gaps, reached = [], spans[0][0] if spans else date.max
        for start, end in spans:
            if start > reached:
                gaps.append((reached, start))
            reached = max(reached, end)
        return gaps

    def with_role(self, role: str) -> list[PairInfo]:
        return [pair for pair in self.pairs if pair.role == role]

    def to_dict(self) -> dict[str, Any]:
        """The same facts in JSON's types."""
        grid = self.grid
        placing = {"rows": grid.height, "columns": grid.width, "crs": grid.crs and str(grid.crs)}
        placing["resolution"] = list(map(abs, grid.resolution.xy))
        facts: dict[str, Any] = {
            "grid": placing | {"bounds": grid.boundingbox.bbox, "footprint": self.footprint},
            **self.acquisition,
            "pairs": [pair.to_dict() for pair in self.pairs],
            "gaps": [{"start": str(a), "end": str(b), "days": (b - a).days} for a, b in self.gaps],
            "left_out": [{"file": name, "reason": why} for name, why in self.left_out.items()],
        }
        for pair in self.with_role("event"):
            facts |= {"event": self.event and str(self.event), "event_pair": pair.label}
            for role in ("history", "extra"):
                facts[role] = [each.label for each in self.with_role(role)]
        return facts

    def __str__(self) -> str:
        first, last = min(p.start for p in self.pairs), max(p.end for p in self.pairs)
        facts = {
            "Grid": describe_grid(self.grid),
            "Footprint": f"{describe(self.footprint)} (W,S,E,N)" if self.footprint else "unknown",
            **{name.capitalize(): value for name, value in self.acquisition.items()},
            "Pairs": f"{len(self.pairs)}, from {first} to {last}",
            "Gaps": ", ".join(f"{a} to {b} ({(b - a).days} days)" for a, b in self.gaps) or "none",
        }
        for pair in self.with_role("event"):
            history = [each.label for each in self.with_role("history")]
            facts["Event"] = str(self.event or "time not given")
            facts["Event pair"] = f"{pair.label} ({pair.temporal_baseline} days)"
            facts["History"] = (
                f"{counted(len(history), 'pair')} in sequence"
                f"{f', {history[0]} to {history[-1]}' if history else ''}, "
                f"and {counted(len(self.with_role('extra')), 'extra pair')}"
            )
        lines = [f"{name:<13}{value}" for name, value in facts.items()]
        lines += ["", f"{'Pair':<17}  Days  Coverage  Median  Baseline  Use", *map(str, self.pairs)]
        if self.left_out:
            lines += ["", "Left out"]
            lines += [f"  {line}" for line in left_out_lines(self.left_out.items())]
        return "\n".join(lines)
