"""`Report`, which a Tabular estimator's `report` returns."""

import copy
from pathlib import Path
from typing import Any, final

from deltaprop.atomic import PathLike, replacing
from deltaprop.errors import InputError
from deltaprop.tabular.model.evaluation import ScoredRows
from deltaprop.tabular.model.stored import StoredTable
from deltaprop.tabular.report.contents import contents
from deltaprop.tabular.report.page import filled
from deltaprop.text import printable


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
        # matplotlib is slow to import, and only the pictures need it.
        from deltaprop.tabular.report.drawing import as_svg
        from deltaprop.tabular.report.panels import panels_of

        pictures = [(panel, as_svg(panel)) for panel in panels_of(self._numbers, self._model)]
        return filled(
            self._numbers, settings=self._settings, pictures=pictures, is_document=is_document
        )

    def _sheet(self, kind: str) -> bytes:
        from deltaprop.tabular.report.drawing import as_sheet

        return as_sheet(self._numbers, self._model, kind)
