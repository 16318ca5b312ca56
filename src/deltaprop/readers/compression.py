"""Decompresses files. The format is recognised by a file's first bytes, and not by its name."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from deltaprop.errors import InputError
from deltaprop.text import printable, quoted

COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zip")
ZIP_SIGNATURE = b"PK\x03\x04"


def _only_member(file: Any) -> Any:
    """Opens the one file in a zip archive, ignoring folders and hidden files."""
    archive = zipfile.ZipFile(file)
    names = [name for name in archive.namelist() if not re.search(r"(^|/)(\.|__MACOSX)|/$", name)]
    if len(names) != 1:
        listed = f", such as {quoted(names[0])}" if names else ""
        raise zipfile.BadZipFile(f"it has {len(names):,} files{listed}, and not one. Unpack it")
    return archive.open(names[0])


_OPENERS: dict[bytes, Any] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
    rb"\x28\xb5\x2f\xfd": lambda file: io.BufferedReader(pa.CompressedInputStream(file, "zstd")),
    ZIP_SIGNATURE: _only_member,
}
_UNPACKING_ERRORS = (
    EOFError,
    OSError,
    RuntimeError,
    lzma.LZMAError,
    zipfile.BadZipFile,
    zlib.error,
)


@contextmanager
def unpacked(path: Path, source: str) -> Iterator[Any]:
    """Opens a file for reading bytes, and decompresses it on the way if it is compressed."""
    with ExitStack() as stack:
        file = stack.enter_context(path.open("rb"))
        start = file.peek(10)
        if not (
            opener := next((o for magic, o in _OPENERS.items() if re.match(magic, start)), None)
        ):
            yield file
            return
        try:
            yield stack.enter_context(opener(file))
        except _UNPACKING_ERRORS as error:
            raise InputError(f"{source} cannot be unpacked: {printable(error, 200)}.") from None
