"""Pages, styles and KML from ``templates/``. Whatever is put in them stays text."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from dpm.products.palette import hex_colour, legend_label
from dpm.products.wording import amount, percent, spelt_day

_TEMPLATES = Environment(
    loader=PackageLoader("dpm.products"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"hex": hex_colour, "legend": legend_label}
_TEMPLATES.filters |= {"amount": amount, "percent": percent, "day": spelt_day}


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(values) + "\n"
