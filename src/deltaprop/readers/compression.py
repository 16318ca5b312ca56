"""Decompresses files. The format is recognised by a file's first bytes, and not by its name."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, final

import pyarrow as pa

from deltaprop.errors import InputError
from deltaprop.text import printable, quoted

COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zip")
ZIP_SIGNATURE = b"PK\x03\x04"
_HIDDEN_MEMBER = re.compile(r"(^|/)(\.(?!\.?/)|__MACOSX)|/$")
"""This matches folders and hidden files, but not the ./ or ../ that a file's path may have."""


@final
class _Streams(io.RawIOBase):
    """Reads every stream of a bz2 or xz file, with a new decompressor for each.

    `bz2.open` and `lzma.open` silently stop at a later stream that is damaged, and at the zeros
    that xz allows between streams.
    """

    def __init__(self, decompressor: Callable[[], Any], file: IO[bytes]) -> None:
        self._read = partial(file.read, io.DEFAULT_BUFFER_SIZE)
        self._decompressor, self._stream = decompressor, decompressor()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            packed = b""
            if self._stream.eof:
                packed = self._stream.unused_data
                while not (packed := packed.lstrip(b"\0")):
                    if not (packed := self._read()):
                        return 0
                self._stream = self._decompressor()
            elif self._stream.needs_input and not (packed := self._read()):
                raise EOFError("it ends in the middle of a stream")
            if data := self._stream.decompress(packed, len(buffer)):
                buffer[: len(data)] = data
                return len(data)


def _only_member(file: Any) -> Any:
    """Opens the one file in a zip archive, ignoring folders and hidden files."""
    archive = zipfile.ZipFile(file)
    names = [name for name in archive.namelist() if not _HIDDEN_MEMBER.search(name)]
    if len(names) != 1:
        listed = f", such as {quoted(names[0])}" if names else ""
        raise zipfile.BadZipFile(
            f"it has {len(names):,} files{listed}, but exactly one is needed. Unpack it"
        )
    return archive.open(names[0])


_OPENERS: dict[bytes, Any] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": partial(_Streams, bz2.BZ2Decompressor),
    rb"\xfd7zXZ\x00": partial(_Streams, partial(lzma.LZMADecompressor, lzma.FORMAT_XZ)),
    # The second signature is that of a skippable frame, with which pzstd starts its files.
    rb"\x28\xb5\x2f\xfd|[P-_]\*M\x18": partial(pa.CompressedInputStream, compression="zstd"),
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
            yield stack.enter_context(io.BufferedReader(opener(file)))
        except _UNPACKING_ERRORS as error:
            raise InputError(f"{source} cannot be unpacked: {printable(error, 200)}.") from None
