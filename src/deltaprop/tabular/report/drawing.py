"""Draws a report's panels, one at a time for the page or together on one sheet."""

import base64
import io
import textwrap
import warnings
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from deltaprop.errors import warn
from deltaprop.style import styled
from deltaprop.tabular.model.table_model import TableModel
from deltaprop.tabular.report.page import figure
from deltaprop.tabular.report.panels import Panel, panels_of
from deltaprop.text import printable

PANEL_WIDTH, PANEL_HEIGHT, PANELS_ACROSS = 4.2, 3.3, 3
"""In inches. A panel of this size can still be read on a telephone."""
_MISSING_GLYPH = "missing from font"


@styled()
def as_sheet(numbers: dict[str, Any], model: TableModel, kind: str) -> bytes:
    """Return a file of the given format that holds all the pictures."""
    places, taken = [], 0
    for panel in panels_of(numbers, model):
        width = 1 + panel.is_wide
        taken += taken % PANELS_ACROSS + width > PANELS_ACROSS
        places.append((panel, *divmod(taken, PANELS_ACROSS), width))
        taken += width
    down, scores = places[-1][1] + 1, numbers["scores"][0]
    sheet = Figure((PANEL_WIDTH * PANELS_ACROSS, PANEL_HEIGHT * down + 1), layout="constrained")
    grid = sheet.add_gridspec(down, PANELS_ACROSS)
    for panel, row, column, width in places:
        panel.draw(sheet.add_subplot(grid[row, column : column + width]))
    figures = ";   ".join(
        f"{m['title']} {figure(m['value'], key)}, baseline {figure(m['baseline'], key)}"
        for key, m in scores["metrics"].items()
    )
    title = f"{printable(numbers['target'] or 'y', 50)}. {scores['title']}"
    sheet.suptitle(f"{title}\n{textwrap.fill(figures, 130)}", fontsize=11)
    with warnings.catch_warnings(record=True, action="always") as caught:
        sheet.savefig(content := io.BytesIO(), format=kind, dpi=120)
    if any(_MISSING_GLYPH in str(each.message) for each in caught or ()):
        warn(
            "Some labels have characters that no installed font has. "
            f"For Chinese, install Noto Sans CJK and empty {matplotlib.get_cachedir()}."
        )
    return content.getvalue()


@styled({"svg.fonttype": "none", "svg.hashsalt": "deltaprop"})
def as_svg(panel: Panel) -> str:
    """Return the picture in base 64. Its text is left to the browser, which has more fonts."""
    picture = Figure((PANEL_WIDTH * (1 + panel.is_wide), PANEL_HEIGHT), layout="constrained")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", f".*{_MISSING_GLYPH}")
        panel.draw(picture.add_subplot())
        picture.savefig(text := io.StringIO(), format="svg", metadata={"Date": None})
    svg = text.getvalue().replace("'DejaVu Sans'", "'DejaVu Sans', Verdana, sans-serif")
    return base64.b64encode(svg.encode()).decode()
