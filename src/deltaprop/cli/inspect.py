"""`deltaprop inspect`."""

from deltaprop.cli import console, flags


def inspect(model: flags.Model, as_json: flags.Json = False) -> None:
    """Describe a model: its columns and their importance, its networks and its score."""
    from deltaprop.cli.facts import table_facts
    from deltaprop.estimators.tabular_model import FittedTabular
    from deltaprop.loading import load

    loaded = load(model)
    if isinstance(loaded, FittedTabular):
        target = loaded._reading.target
        return console.answer(
            as_json,
            table_facts(loaded),
            [*[f"Target: {target}"] * bool(target), *loaded.summary().split("\n")],
        )
    network = getattr(loaded, "network_", loaded)
    facts = {
        "kind": type(loaded).__name__,
        "sizes": network.sizes,
        "hidden": network.hidden,
        "output": network.output,
        "loss": network.loss,
    }
    if hasattr(loaded, "classes_"):
        facts["classes"] = loaded.classes_.tolist()
    console.answer(as_json, facts, [f"{name}: {value}" for name, value in facts.items()])
