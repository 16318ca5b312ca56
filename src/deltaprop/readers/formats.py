"""Recognises a file's format by its first bytes, and refuses the formats that are not read."""

import re
from pathlib import Path

from deltaprop.errors import InputError
from deltaprop.readers.compression import ZIP_SIGNATURE, unpacked
from deltaprop.readers.json_lines import JsonLinesFile
from deltaprop.readers.options import Options, Origin
from deltaprop.readers.sheets import is_workbook
from deltaprop.readers.text_file import TextFile
from deltaprop.readers.typed_file import ARROW_STREAM_SIGNATURE, ArrowFile, ParquetFile, TypedFile

SIGNATURE_BYTES = 1 << 16
"""Most signatures take a few bytes, but ARFF's may follow pages of comments."""

PARQUET_SUFFIXES = (".parquet", ".pq")
ARROW_SUFFIXES = (".feather", ".arrow", ".arrows")
JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")

_JSON_DOCUMENT = (
    rb'\s*(\[\s*\{\s*"|\{\s*\n|\{("[^"]*":\{"0":|"0":\{|"columns":\[|"schema":\{"fields"))'
)
"""This matches an array of objects, an indented object, and the layouts that pandas writes."""

_FRAME_READERS = {
    rb"SQLite format 3\0": (
        "an SQLite database",
        "pandas.read_sql('SELECT * FROM name', sqlite3.connect(path))",
    ),
    rb"<stata_dta>|[\x66-\x73][\0-\x02]\x01\0": ("a Stata file", "pandas.read_stata(path)"),
    rb"\$FL[23]@": ("an SPSS file", "pandas.read_spss(path)"),
    rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}LIB": ("a SAS file", "pandas.read_sas(path)"),
    rb"(?i)(?:\s++|%[^\r\n]*+)*+@relation\s": (
        "an ARFF file",
        "pandas.DataFrame(scipy.io.arff.loadarff(path)[0])",
    ),
    rb"(RD[XA][23]\n)?X\n\0\0\0": ("an R data file", "pyreadr.read_r(path)"),
    rb"\x89HDF\r\n": ("an HDF5 file", "pandas.read_hdf(path)"),
    rb"\x93NUMPY": ("a NumPy file", "pandas.DataFrame(numpy.load(path))"),
    rb"ORC[^\0]{0,99}\0": ("an ORC file", "pandas.read_orc(path)"),
    rb"Obj\x01": ("an Avro file", "polars.read_avro(path)"),
    rb"\x80[\x02-\x05]": ("a pickle", "pandas.read_pickle(path) if you trust its source"),
    rb"FEA1\0": ("a Feather file of version 1", "pandas.read_feather(path)"),
    rb"(?i)\s*<(!doctype html|html|table)[\s>]": ("a web page", "pandas.read_html(path)[0]"),
    rb"\s*<\?xml\s": ("an XML file", "pandas.read_xml(path)"),
    _JSON_DOCUMENT: ("a JSON document", "pandas.read_json(path)"),
}
"""Each signature has its format's name, and a call that reads the format into a frame."""

_PARQUET, _ARROW = rb"PAR1\x15", rb"ARROW1\0\0|" + ARROW_STREAM_SIGNATURE
_ARCHIVE = rb"(?s)7z\xbc\xaf|Rar!\x1a|.{257}ustar(\0| {2}\0)"


def reader_for(
    path: Path, source: str, options: Options, origin: Origin, wanted: frozenset[str]
) -> TextFile | TypedFile:
    """Returns the reader for a file's format."""
    with path.open("rb") as file:
        start = file.read(SIGNATURE_BYTES)
    if is_workbook(path, start):
        return TextFile(path, source, True, options, origin, wanted)
    if re.match(_PARQUET, start):
        return ParquetFile(path, source)
    if re.match(_ARROW, start):
        return ArrowFile(path, source)
    with unpacked(path, source) as file:
        start = file.read(SIGNATURE_BYTES).removeprefix(b"\xef\xbb\xbf")
    _refuse_other_formats(start, source)
    if path.suffix in PARQUET_SUFFIXES + ARROW_SUFFIXES:  # The reader will say what is wrong.
        return (ParquetFile if path.suffix in PARQUET_SUFFIXES else ArrowFile)(path, source)
    is_json = path.suffix in JSON_LINES_SUFFIXES or re.match(rb'\s*\{\s*"[^"\n]*"\s*:', start)
    if is_json and not options.delimiter:
        return JsonLinesFile(path, source, options.encoding)
    return TextFile(path, source, False, options, origin, wanted)


def _refuse_other_formats(start: bytes, source: str) -> None:
    """Raises an error with advice if a file's first unpacked bytes show that it is not text."""
    for signature, (name, call) in _FRAME_READERS.items():
        if re.match(signature, start):
            raise InputError(
                f"{source} is {name}, which deltaprop does not read. In Python, read it with "
                f"{call}. Then use that frame, or save it as CSV or Parquet."
            )
    if any(re.match(each, start) for each in (_ARCHIVE, _PARQUET, _ARROW, ZIP_SIGNATURE)):
        raise InputError(
            f"{source} is an archive, or a compressed file that is not text. Unpack it first."
        )
