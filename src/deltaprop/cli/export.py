"""`deltaprop export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from deltaprop.cli import console, flags


def export(
    model: flags.Model,
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", help="The ONNX file. By default it is the model's name with .onnx."
        ),
    ] = None,
    interval: Annotated[
        float | None,
        Option(metavar="0.9", help="Add the limits of a prediction interval with this coverage."),
    ] = None,
    as_json: flags.Json = False,
) -> None:
    """Export a model to ONNX, together with its preprocessing."""
    from deltaprop import load, operations

    loaded, output = load(model), output or model.with_suffix(".onnx")
    operations.require_safe_outputs([output], [model])
    if interval is not None and not hasattr(loaded, "predict_interval"):
        console.fail("--interval needs a regression model that was trained on a table.")
    loaded.to_onnx(output, **({} if interval is None else {"coverage": interval}))
    console.answer(as_json, {"output": str(output)}, [f"Wrote {output}."])
