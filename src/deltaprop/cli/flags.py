"""Arguments and flags that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

if TYPE_CHECKING:
    from deltaprop.estimators.tabular_model import FittedTabular

Model = Annotated[Path, Argument(metavar="MODEL", help="A model file.", show_default=False)]
Data = Annotated[
    Path,
    Argument(
        metavar="DATA",
        help="CSV, TSV, text, xlsx or Parquet; a folder of them; or - for stdin.",
        show_default=False,
    ),
]
Json = Annotated[bool, Option("--json", help="Give the result as JSON.")]

Encoding = Annotated[
    str | None,
    Option(metavar="NAME", help="Of a text file, such as cp1252 or gb18030. UTF-8 by default."),
]
Delimiter = Annotated[
    str | None, Option(metavar="CHAR", help="Between cells: a character, tab or space.")
]
Header = Annotated[
    bool | None, Option("--header/--no-header", help="Whether the first row holds the names.")
]
Skip = Annotated[int | None, Option(metavar="N", min=0, help="Lines above the table.")]
Sheet = Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")]
Decimal = Annotated[str | None, Option(metavar=".|,", help="The decimal mark.")]
Dates = Annotated[
    str | None, Option(metavar="dmy|mdy|ymd", help="The order of day, month and year.")
]
Missing = Annotated[
    list[str] | None, Option(metavar="WORD", help="A cell that means a gap. May be repeated.")
]
SkipBadRows = Annotated[
    bool, Option("--skip-bad-rows", help="Leave out rows with too few or too many cells.")
]


def table_model(path: Path) -> "FittedTabular":
    from deltaprop.estimators.tabular_model import FittedTabular
    from deltaprop.loading import load

    model: Any = load(path)
    if not isinstance(model, FittedTabular):
        raise ValueError(
            f"{path} holds a model of the kind {type(model).__name__}, which takes arrays. "
            "Use it from Python, with deltaprop.load."
        )
    return model


def require_safe_outputs(outputs: list[Path | None], inputs: list[Path]) -> None:
    """Before any work is done."""
    from deltaprop.files.atomic import require_writable
    from deltaprop.files.sources import SUFFIXES

    named = [output for output in outputs if output is not None]
    for number, output in enumerate(named):
        for other in (*inputs, *named[:number]):
            actual = Path("/dev/stdin") if str(other) == "-" else other
            same = output.is_file() and actual.exists() and output.samefile(actual)
            if same or (
                output.resolve() == other.resolve() and (output.is_file() or not output.exists())
            ):
                raise ValueError(
                    f"Writing {output} would overwrite {other}, which this command also uses. "
                    "Choose another output."
                )
            if output.suffix.lower() in SUFFIXES and other.resolve() in output.resolve().parents:
                raise ValueError(
                    f"{output} would become part of the data in the folder {other}. "
                    "Choose another output."
                )
        require_writable(output)
