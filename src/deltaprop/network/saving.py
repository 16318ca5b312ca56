"""A `Network` in a model file."""

import msgspec
import numpy as np

from deltaprop.atomic import PathLike
from deltaprop.errors import InputError
from deltaprop.maths.layers import Architecture, Parameters
from deltaprop.modelfile.envelope import Contents
from deltaprop.modelfile.generators import GeneratorState, generator_at, state_of
from deltaprop.modelfile.network import StoredNetwork


class _File(msgspec.Struct):
    network: StoredNetwork
    generator: GeneratorState | None = None


def save(
    net: Architecture, parameters: Parameters, random: np.random.RandomState, path: PathLike
) -> None:
    Contents.of("Network", _File(StoredNetwork.of(net, parameters), state_of(random))).write(path)


def restored(contents: Contents) -> tuple[Architecture, Parameters, np.random.RandomState]:
    file = contents.decoded(_File)
    if file.network.embedding:
        raise InputError("a Network has no embedding")
    # Older files hold no generator. A fixed one makes their training repeat all the same.
    random = generator_at(file.generator) if file.generator else np.random.RandomState(0)
    return file.network.architecture, file.network.parameters, random
