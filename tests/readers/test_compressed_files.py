"""A compressed file gives all its rows, or an error."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile
from functools import partial

import pandas as pd
import pyarrow as pa
import pytest
from readers.reading import table_of

from deltaprop.errors import InputError

NUMBERS = [str(n * 7919 % 100_003) for n in range(30_000)]
FIRST = ("x,y\n" + "".join(f"a,{n}\n" for n in NUMBERS[:15_000])).encode()
SECOND = "".join(f"b,{n}\n" for n in NUMBERS[15_000:]).encode()
zstd = partial(pa.compress, codec="zstd", asbytes=True)
PACKERS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zst": zstd}


def numbers_in(content):
    return table_of(content)["y"].to_pylist()


@pytest.mark.parametrize("pack", PACKERS.values(), ids=PACKERS)
def test_every_stream_is_read(pack):
    assert numbers_in(pack(FIRST) + pack(b"") + pack(SECOND)) == NUMBERS


@pytest.mark.parametrize("place", [0, 1, 16, 40])
@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz"])
def test_a_damaged_second_stream_is_an_error(suffix, place):
    second = bytearray(PACKERS[suffix](SECOND))
    second[place] ^= 4
    with pytest.raises(InputError, match=r"d\.csv"):
        table_of(PACKERS[suffix](FIRST) + second)


@pytest.mark.parametrize("kept", [3, 100, -1])
@pytest.mark.parametrize("pack", PACKERS.values(), ids=PACKERS)
def test_a_truncated_second_stream_is_an_error(pack, kept):
    with pytest.raises(InputError, match="cannot be unpacked"):
        table_of(pack(FIRST) + pack(SECOND)[:kept])


@pytest.mark.parametrize("zeros", [4, 512, 300_000])
def test_xz_may_have_padding_after_each_stream(zeros):
    streams = [lzma.compress(part) + bytes(zeros) for part in (FIRST, SECOND)]
    assert numbers_in(b"".join(streams)) == NUMBERS


@pytest.mark.parametrize("variant", [0x50, 0x5C, 0x5F])
def test_zstd_may_start_with_a_skippable_frame(variant):
    skippable = bytes([variant]) + b"\x2a\x4d\x18\x04\0\0\0size"
    assert numbers_in(skippable + zstd(FIRST) + skippable + zstd(SECOND)) == NUMBERS


def zipped(name, content):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(name, content)
        archive.writestr("./.DS_Store", "")
    return file.getvalue()


@pytest.mark.parametrize("name", ["./t.csv", "../t.csv", "d/./t.csv"])
def test_a_dot_in_a_path_does_not_hide_a_member(name):
    assert numbers_in(zipped(name, FIRST + SECOND)) == NUMBERS


def tarred():
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w:gz") as archive:
        (member := tarfile.TarInfo("t.csv")).size = len(FIRST)
        archive.addfile(member, io.BytesIO(FIRST))
    return file.getvalue()


PARQUET = pd.DataFrame({"y": [1]}).to_parquet()


@pytest.mark.parametrize(
    "content", [tarred(), gzip.compress(PARQUET), zipped("t.pq", PARQUET)], ids=["tar", "gz", "zip"]
)
def test_what_is_not_text_inside_must_be_unpacked(content):
    with pytest.raises(InputError, match="Unpack it first"):
        table_of(content)
