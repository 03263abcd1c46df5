"""How inputs become a stack."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dask.base import tokenize
from odc.geo import CRS
from pyproj.exceptions import CRSError

from dpm.core.errors import InputError
from dpm.geo.area import Area
from dpm.geo.grid import usual_crs
from dpm.geo.longitudes import describe
from dpm.geo.masks import MaskLike


@dataclass(frozen=True, kw_only=True)
class StackSettings:
    """A stack remembers these, so that appended pairs match."""

    aoi: Area | None = None
    mask: "MaskLike | None" = None
    crs: CRS | None = None
    resolution: float | None = None
    full_scale: float | None = None
    producer_masks: bool = True
    variable: str | None = None
    first_day: int | None = None

    def __post_init__(self) -> None:
        if self.full_scale is not None and not 1e-6 < self.full_scale < 1e10:
            raise InputError(
                f"`full_scale={self.full_scale}` must be positive, such as 100 or 255."
            )

    def to_json(self) -> dict[str, Any]:
        mask = self.mask
        if isinstance(mask, str | Path):
            mask = Path(mask).name
        elif mask is not None:
            mask = f"{type(mask).__name__} {tokenize(mask)[:8]}"
        aoi, crs = self.aoi and describe(self.aoi.lonlat), self.crs and str(self.crs)
        return vars(self) | {"aoi": aoi, "mask": mask, "crs": crs}

    def continuing(self, stored: dict[str, Any], name: str) -> "StackSettings":
        """The settings for an append. Options may repeat the stack's own, but not change them."""
        given, crs = self.to_json(), stored.get("crs")
        stored = stored | {"crs": crs and str(parse_crs(crs))}
        for key in ("aoi", "mask", "crs", "resolution"):
            if given[key] is not None and given[key] != stored.get(key):
                raise InputError(
                    f"`{key}={given[key]!r}` differs from how {name} was built "
                    f"({stored.get(key) or 'without it'}). Drop the option, since an append keeps "
                    "the stack's grid and mask, or build it again with `overwrite=True`."
                )
        return replace(
            self,
            full_scale=self.full_scale or stored.get("full_scale"),
            producer_masks=self.producer_masks and stored.get("producer_masks", True),
            variable=self.variable or stored.get("variable"),
            first_day=stored.get("first_day") if self.first_day is None else self.first_day,
        )


def parse_crs(crs: Any) -> CRS | None:
    try:
        if (parsed := usual_crs(crs)) or crs is None:
            return parsed
    except CRSError:
        pass
    raise InputError(f"`crs={crs!r}` is not a map's CRS. Write it as EPSG:32611.")
