"""Arguments and flags that several commands share."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

Model = Annotated[
    Path,
    Argument(metavar="MODEL", help="A model file that deltaprop has saved.", show_default=False),
]
Data = Annotated[
    Path,
    Argument(
        metavar="DATA",
        help="A CSV, JSON lines, Excel, Parquet or Feather file, or a folder of such files. Give "
        "- to read standard input.",
        show_default=False,
    ),
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Report = Annotated[
    Path | None,
    Option(metavar="FILE", help="Write a report to this .html, .png, .pdf or .svg file."),
]
By = Annotated[
    str | None,
    Option(metavar="COLUMN", help="In the report, give a score for each value of this column."),
]
Threshold = Annotated[
    str | None,
    Option(
        metavar="P|f1|balanced_accuracy",
        help="Predict the positive class if its probability is at least P. With f1 or "
        "balanced_accuracy, choose the threshold that maximises that score.",
    ),
]
Positive = Annotated[
    str | None,
    Option(
        metavar="LABEL",
        help="The positive class, if there are two classes. By default it is 1 or true.",
    ),
]

Encoding = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="The encoding of a text file, such as cp1252 or gb18030. By default it is UTF-8.",
    ),
]
Delimiter = Annotated[
    str | None,
    Option(
        metavar="CHAR",
        help="The character between cells, or the word tab or space. By default it is detected.",
    ),
]
Header = Annotated[
    bool | None,
    Option(
        "--header/--no-header",
        help="Whether the first row holds the columns' names. By default this is detected.",
    ),
]
Skip = Annotated[
    str | None, Option(metavar="N|A-B", help="Skip the first N lines, or lines A to B.")
]
Sheet = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="The sheet to read from a workbook. By default it is the first that has data.",
    ),
]
Decimal = Annotated[
    str | None,
    Option(metavar=".|,", help="The decimal mark, if numbers such as 1,234 are ambiguous."),
]
Dates = Annotated[
    str | None,
    Option(
        metavar="dmy|mdy|ymd",
        help="The order of day, month and year, if dates such as 01/02/2024 are ambiguous.",
    ),
]
Missing = Annotated[
    list[str] | None,
    Option(
        metavar="WORD",
        help="A word or a number that stands for a missing value. This flag may be repeated.",
    ),
]
SkipBadRows = Annotated[
    bool,
    Option(
        "--skip-bad-rows",
        help="Leave out rows that have too few or too many cells, and a last row of totals.",
    ),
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
