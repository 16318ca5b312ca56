"""Checks that each monotone constraint can be kept, and says in words what is promised."""

from deltaprop.arguments import argument
from deltaprop.columns.encoder import Encoder
from deltaprop.columns.numeric import Numeric
from deltaprop.errors import InputError
from deltaprop.tabular.data.roles import Roles
from deltaprop.text import quoted


def constrained(encoder: Encoder, roles: Roles) -> Encoder:
    """Return the encoder with the user's constraints, or refuse one by its column's name."""
    for name in roles.monotone:
        if reason := _obstacle(name, encoder, roles):
            raise InputError(
                f"Column {quoted(name)} cannot be constrained by {argument('monotonic_cst')}: "
                f"{reason}."
            )
    # No prediction changes with a column that is left out, so its constraint holds already.
    return encoder.constrained({n: way for n, way in roles.monotone.items() if encoder[n].used})


def _obstacle(name: str, encoder: Encoder, roles: Roles) -> str | None:
    if name not in roles.features:
        return "it is the target" if name == roles.target else "the model does not read it"
    if name == roles.time:
        return "it is the time, whose trend and seasons a forecast follows wherever they lead"
    if name in (roles.series or ()):
        return "it names the series, each of which has a level of its own"
    if name == roles.exposure:
        return "it is the exposure, to which the prediction is already proportional"
    column = encoder[name]
    if not column.used or (isinstance(column, Numeric) and column.as_curve().keeps_order):
        return None
    return (
        f"it is of the kind {column.kind}, whose values have no order. If they are numbers, "
        f"give {argument('kinds', {name: 'number'})}"
    )


def promises(encoder: Encoder, subject: str) -> list[str]:
    """Return a sentence for each direction that some columns have, for the model's summary."""
    return [
        f"By construction, {subject} never {moves} with a rise in {' or '.join(names)}."
        for direction, moves in ((1, "falls"), (-1, "rises"))
        if (names := [quoted(name) for name, way in encoder.monotone.items() if way == direction])
    ]
