"""The model file's envelope: safetensors, with versioned JSON and a checksum.

The contents are msgspec structs. Each array in them becomes a tensor, named after its place.
"""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar, final

import msgspec
import numpy as np
import safetensors
import safetensors.numpy

import deltaprop
from deltaprop.arrays import Array
from deltaprop.atomic import PathLike, replacing
from deltaprop.errors import InputError, ModelFileError
from deltaprop.modelfile.migrations import OLDEST, migrated
from deltaprop.modelfile.values import Json, Labels, Values
from deltaprop.text import printable

FORMAT = 5
MOST_METADATA = 64 << 20
BLANK = "0" * 64
_START = b'{"__metadata__":{"deltaprop":'

T = TypeVar("T")


class _Entry(msgspec.Struct):
    """Of the safetensors header: its metadata, or a tensor."""

    deltaprop: str = ""
    data_offsets: tuple[int, int] = (0, 0)


class _Version(msgspec.Struct):
    format: Annotated[int, msgspec.Meta(ge=OLDEST)]


class _Envelope(_Version):
    sha256: str
    kind: str
    body: Json


@final
@dataclass(frozen=True)
class Contents:
    kind: str
    body: Json
    tensors: dict[str, Array]

    @classmethod
    def of(cls, kind: str, body: msgspec.Struct) -> "Contents":
        arrays: list[Array] = []
        tensors: dict[str, Array] = {}

        def stored(value: Any) -> Any:
            if isinstance(value, np.ndarray):
                arrays.append(np.ascontiguousarray(value))
                return {"tensor": len(arrays) - 1}
            return value.item() if isinstance(value, np.generic) else value.stored()

        def named(value: Any, path: str) -> Any:
            if isinstance(value, dict) and "tensor" in value:
                tensors[path[1:]] = arrays[value["tensor"]]
                return path[1:]
            if isinstance(value, dict):
                return {key: named(each, f"{path}.{key}") for key, each in value.items()}
            if isinstance(value, list | tuple):
                return [named(each, f"{path}.{i}") for i, each in enumerate(value)]
            return value

        return cls(kind, named(msgspec.to_builtins(body, enc_hook=stored), ""), tensors)

    def decoded(self, schema: type[T]) -> T:
        def restored(wanted: Any, saved: Any) -> Any:
            if wanted in (Labels, Values):
                return wanted.restored(saved)
            array = self.tensors.get(msgspec.convert(saved, str))
            if array is None or array.dtype.kind != "f" or not np.isfinite(array).all():
                raise ValueError(f"{saved} is not a tensor of finite numbers")
            return np.array(array)

        return msgspec.convert(self.body, schema, dec_hook=restored)

    def require_room(self) -> None:
        """Its JSON is a string within JSON."""
        if len(json.dumps(json.dumps(self.body, separators=(",", ":")))) > MOST_METADATA:
            raise _too_large()

    def write(self, path: PathLike) -> None:
        envelope = {"sha256": BLANK, "format": FORMAT, "release": deltaprop.__version__}
        envelope |= {"kind": self.kind, "body": self.body}
        text = json.dumps(envelope, separators=(",", ":"), allow_nan=False)
        content = safetensors.numpy.save(self.tensors, {"deltaprop": text})
        if int.from_bytes(content[:8], "little") > MOST_METADATA:
            raise _too_large()
        checksum = hashlib.sha256(content).hexdigest()
        with replacing(path) as file:
            file.write(content.replace(BLANK.encode(), checksum.encode(), 1))


def _too_large() -> InputError:
    return InputError(
        f"The model's names and levels exceed the limit of {MOST_METADATA >> 20} MB. "
        "Leave out a column of long cells."
    )


@contextmanager
def opened(path: PathLike) -> Iterator[Contents]:
    """In the current format. Whatever is refused within the block is a fault of the file."""
    try:
        content, envelope = _checked(path)
        tensors = safetensors.numpy.load(content)
        yield Contents(envelope.kind, migrated(envelope.body, tensors, envelope.format), tensors)
    except ModelFileError as error:
        raise ModelFileError(f"{printable(path)} {error}.") from None
    except (
        InputError,
        json.JSONDecodeError,
        msgspec.DecodeError,
        safetensors.SafetensorError,
        UnicodeError,
        RecursionError,
    ) as error:
        raise ModelFileError(f"{printable(path)} is damaged ({printable(error, 200)}).") from None


def _checked(path: PathLike) -> tuple[bytes, _Envelope]:
    with Path(path).open("rb") as file:
        start = file.read(8 + len(_START))
        if len(start) < 9 or not _START.startswith(start[8:]):
            raise ModelFileError("is not a deltaprop model file" if start else "is empty")
        if (end := 8 + int.from_bytes(start[:8], "little")) > MOST_METADATA:
            raise ModelFileError(
                f"is damaged, or has more than the limit of {MOST_METADATA >> 20} MB of metadata"
            )
        content = start + file.read()
    truncated = ModelFileError("is truncated: it ends before its contents do")
    if len(content) < end:
        raise truncated
    header = msgspec.json.decode(content[8:end], type=dict[str, _Entry])
    if len(content) < end + max(entry.data_offsets[1] for entry in header.values()):
        raise truncated
    fields = json.loads(header["__metadata__"].deltaprop)  # msgspec refuses lone surrogates.
    if (version := msgspec.convert(fields, _Version).format) > FORMAT:
        raise ModelFileError(
            f"has format {printable(version, 20)}, but this deltaprop reads up to {FORMAT}. "
            "Upgrade deltaprop"
        )
    envelope = msgspec.convert(fields, _Envelope)
    blanked = content.replace(envelope.sha256.encode(), BLANK.encode(), 1)
    if hashlib.sha256(blanked).hexdigest() != envelope.sha256:
        raise ModelFileError("has been altered or damaged: its checksum does not match")
    return content, envelope
