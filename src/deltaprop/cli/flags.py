"""Arguments and flags that several commands share."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

Model = Annotated[Path, Argument(metavar="MODEL", help="A model file.", show_default=False)]
Data = Annotated[
    Path,
    Argument(
        metavar="DATA",
        help="CSV, text, a workbook, Parquet or Feather; a folder of them; or - for stdin.",
        show_default=False,
    ),
]
Json = Annotated[bool, Option("--json", help="Give the result as JSON.")]
Report = Annotated[
    Path | None, Option(metavar="FILE", help="Write a report: .html, .png, .pdf or .svg.")
]
By = Annotated[
    str | None, Option(metavar="COLUMN", help="Score each of its values apart, in the report.")
]
Threshold = Annotated[
    str | None,
    Option(metavar="P|f1|balanced_accuracy", help="From which the positive class is predicted."),
]
Positive = Annotated[
    str | None,
    Option(metavar="LABEL", help="The positive one of two classes. By default, 1 or true."),
]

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
Skip = Annotated[str | None, Option(metavar="N|A-B", help="N lines of title, or lines A to B.")]
Sheet = Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")]
Decimal = Annotated[str | None, Option(metavar=".|,", help="The decimal mark.")]
Dates = Annotated[
    str | None, Option(metavar="dmy|mdy|ymd", help="The order of day, month and year.")
]
Missing = Annotated[
    list[str] | None,
    Option(metavar="WORD", help="A cell that means a missing value. May be repeated."),
]
SkipBadRows = Annotated[
    bool, Option("--skip-bad-rows", help="Leave out rows with too few or too many cells.")
]


def decision(context: Context) -> dict[str, Any]:
    """The flags for two classes that were given, under the names that the classifier has."""
    threshold = context.params["threshold"]
    with suppress(TypeError, ValueError):
        threshold = float(threshold)
    given = {"threshold": threshold, "pos_label": context.params["positive"]}
    return {name: value for name, value in given.items() if value is not None}


def reading(context: Context) -> dict[str, Any]:
    """The flags for a data file, which the estimators take under the same names."""
    names = "encoding delimiter header skip sheet decimal dates missing skip_bad_rows"
    return {name: context.params[name] for name in names.split()}
