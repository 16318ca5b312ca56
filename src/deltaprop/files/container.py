"""The model file's envelope: safetensors, with versioned JSON and a checksum."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import safetensors
import safetensors.numpy

import deltaprop
from deltaprop.arrays import Array
from deltaprop.errors import ModelFileError
from deltaprop.files.atomic import PathLike, replacing
from deltaprop.maths.losses import LIKELIHOODS, MATCHING
from deltaprop.text import printable

FORMAT = 3
MOST_METADATA = 64 << 20
BLANK = "0" * 64

Json: TypeAlias = dict[str, Any]
Tensors: TypeAlias = dict[str, Array]


def write(path: PathLike, kind: str, body: Json, tensors: Tensors) -> None:
    envelope = {
        "sha256": BLANK,
        "format": FORMAT,
        "release": deltaprop.__version__,
        "kind": kind,
        "body": body,
    }
    content = safetensors.numpy.save(
        {name: np.ascontiguousarray(array) for name, array in tensors.items()},
        {"deltaprop": json.dumps(envelope, separators=(",", ":"), allow_nan=False)},
    )
    if int.from_bytes(content[:8], "little") > MOST_METADATA:
        raise ValueError(
            f"The model's names and levels take more than the limit of {MOST_METADATA >> 20} MB."
        )
    with replacing(path) as file:
        file.write(content.replace(BLANK.encode(), hashlib.sha256(content).hexdigest().encode(), 1))


@contextmanager
def opened(path: PathLike) -> Iterator[tuple[str, Json, Tensors]]:
    """The kind, body and tensors. A failure to make sense of them becomes a `ModelFileError`."""

    def refusal(reason: str) -> ModelFileError:
        return ModelFileError(f"{printable(path)} {reason}.")

    with Path(path).open("rb") as file:
        start = file.read(40)
        if (
            not start
            or not b'{"__metadata__":{"deltaprop":'.startswith(start[8:37])
            or len(start) < 9
        ):
            raise refusal("is not a deltaprop model file" if start else "is empty")
        if (length := int.from_bytes(start[:8], "little")) > MOST_METADATA:
            raise refusal(
                f"is damaged, or has more than the limit of {MOST_METADATA >> 20} MB of metadata"
            )
        content = start + file.read()
    try:
        header = json.loads(content[8 : 8 + length]) if len(content) >= 8 + length else None
        if header is None or len(content) < 8 + length + max(
            (entry["data_offsets"][1] for name, entry in header.items() if name != "__metadata__"),
            default=0,
        ):
            raise refusal("is truncated: it ends before its contents do")
        envelope = json.loads(header["__metadata__"]["deltaprop"])
        if envelope["format"] > FORMAT:
            raise refusal(
                f"has format {printable(envelope['format'], 20)}, but this deltaprop reads up to "
                f"{FORMAT}. Upgrade deltaprop"
            )
        claimed = envelope["sha256"]
        if (
            hashlib.sha256(content.replace(claimed.encode(), BLANK.encode(), 1)).hexdigest()
            != claimed
        ):
            raise refusal("has been altered or damaged: its checksum does not match")
        yield (
            envelope["kind"],
            _migrated(envelope["body"], envelope["format"]),
            safetensors.numpy.load(content),
        )
    except ModelFileError:
        raise
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        ArithmeticError,
        RecursionError,
        safetensors.SafetensorError,
    ) as error:
        raise refusal(f"is damaged ({type(error).__name__}: {printable(error, 200)})") from None


def _migrated(body: Json, version: int) -> Json:
    """The body of a file of that format, as the current format would hold it."""
    if version < 2 and "reading" in body:
        body["reading"]["missing_in_all_types"] = False
    if version < 3 and "model" in body:
        body["model"]["never_negative"] = []
    if version < 3 and "attributes" in body:  # Weights put in by hand had another output's loss.
        loss, output = body["network"]["loss"], body["network"]["activations"][-1]["name"]
        if output not in LIKELIHOODS.get(loss["name"], (output,)):
            loss["name"] = MATCHING.get(output, "squared_error")
    return body


def tensor(
    tensors: Tensors, name: str, shape: tuple[int | None, ...], dtype: Any = np.float64
) -> Array:
    """A checked copy. None in the shape allows any length."""
    array = tensors[name]
    expected = tuple(
        got if size is None else size for size, got in zip(shape, array.shape, strict=True)
    )
    if array.shape != expected or array.dtype != dtype or not np.isfinite(array).all():
        raise ValueError(f"{name} is not a finite {np.dtype(dtype)} array of shape {expected}")
    return np.array(array)
