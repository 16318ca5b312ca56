"""Fills the report's template. It escapes every value, so that users' text stays text."""

from functools import cache
from typing import Any

import jinja2

from deltaprop.tabular.model.table_model import TableModel
from deltaprop.tabular.report.contents import Numbers, overview
from deltaprop.text import printable


def filled(numbers: Numbers, **others: Any) -> str:
    return _template().render(numbers, **others)


def summary_table(model: TableModel) -> str:
    """Return the summary as HTML, for a notebook."""
    return filled(overview(model), is_summary=True)


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        finalize=lambda value: value if hasattr(value, "__html__") else printable(value),
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["figure"] = figure
    return environment.get_template("page.html")


def figure(value: float, key: str, digits: int = 4) -> str:
    """Write a value of the metric that has this key."""
    if key in ("accuracy", "precision", "recall"):
        return f"{value:.1%}"
    if key in ("log_loss", "roc_auc", "average_precision", "r2", "d2"):
        return f"{round(value, 3) + 0:.3f}"
    return f"{value:,.0f}" if 10 ** (digits - 1) <= value < 1e12 else f"{value:#.{digits}g}"
