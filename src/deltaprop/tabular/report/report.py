"""`Report`, which a Tabular estimator's `report` returns."""

import base64
import copy
import io
import textwrap
import warnings
from pathlib import Path
from typing import Any, final

import matplotlib
from matplotlib.figure import Figure

from deltaprop.atomic import PathLike, replacing
from deltaprop.errors import InputError, warn
from deltaprop.style import styled
from deltaprop.tabular.model.evaluation import ScoredRows
from deltaprop.tabular.model.stored import StoredTable
from deltaprop.tabular.report.contents import contents
from deltaprop.tabular.report.page import figure, filled
from deltaprop.tabular.report.panels import Panel, panels_of
from deltaprop.text import printable

PANEL_WIDTH, PANEL_HEIGHT, PANELS_ACROSS = 4.2, 3.3, 3
"""In inches. A panel of this size can still be read on a telephone."""
_MISSING_GLYPH = "missing from font"


def report_format(path: PathLike) -> str:
    if (suffix := Path(path).suffix.lower()) not in (".html", ".htm", ".png", ".pdf", ".svg"):
        raise InputError(f"A report must end in .html, .png, .pdf or .svg; got {printable(path)}.")
    return suffix[1:]


@final
class Report:
    """A Tabular model's scores and pictures on one page, as its ``report`` method returns them.

    A notebook shows it. It describes either new rows or the rows that the fit held out.
    """

    def __init__(
        self,
        stored: StoredTable,
        rows: ScoredRows | None = None,
        by: str | None = None,
        are_new: bool = True,
    ) -> None:
        settings = {k: v for k, v in stored.settings.stored().items() if v is not None}
        self._model, self._settings = stored.model, {k: stored.settings.named[k] for k in settings}
        self._numbers: dict[str, Any] = {
            "estimator": stored.kind,
            "target": stored.origin.target,
            "settings": settings,
        }
        self._numbers |= contents(stored.model, rows, by, are_new and rows is not None)

    def to_dict(self) -> dict[str, Any]:
        """Return the report's numbers, as dicts and lists that JSON can hold."""
        return copy.deepcopy(self._numbers)

    def save(self, path: PathLike) -> None:
        """Write the report to a file.

        Parameters
        ----------
        path : str or path-like
            With .html, it is one self-contained page. With .png, .pdf or .svg, it is the pictures.
        """
        kind = report_format(path)
        content = self._html(True).encode() if kind.startswith("htm") else self._sheet(kind)
        with replacing(path) as file:
            file.write(content)

    def __repr__(self) -> str:
        return f"<Report on {self._numbers['evaluated_on']} rows, with save(path) and to_dict()>"

    def _repr_html_(self) -> str:
        return self._html(False)

    def _html(self, is_document: bool) -> str:
        pictures = [(panel, _as_svg(panel)) for panel in panels_of(self._numbers, self._model)]
        return filled(
            self._numbers, settings=self._settings, pictures=pictures, is_document=is_document
        )

    @styled()
    def _sheet(self, kind: str) -> bytes:
        numbers, places, taken = self._numbers, [], 0
        for panel in panels_of(numbers, self._model):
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
def _as_svg(panel: Panel) -> str:
    """Return the picture in base 64. Its text is left to the browser, which has more fonts."""
    picture = Figure((PANEL_WIDTH * (1 + panel.is_wide), PANEL_HEIGHT), layout="constrained")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", f".*{_MISSING_GLYPH}")
        panel.draw(picture.add_subplot())
        picture.savefig(text := io.StringIO(), format="svg", metadata={"Date": None})
    svg = text.getvalue().replace("'DejaVu Sans'", "'DejaVu Sans', Verdana, sans-serif")
    return base64.b64encode(svg.encode()).decode()
