"""`deltaprop inspect`."""

from deltaprop.cli import console, flags


def inspect(model: flags.Model, as_json: flags.Json = False) -> None:
    """Describe a model: its columns and their importance, its networks and its score."""
    from deltaprop import operations

    console.answer(as_json, *operations.describe(model))
