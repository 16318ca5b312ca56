"""The whole fit of a table. Python, the command, streams and Dask all run `fit`."""

from collections.abc import Callable
from typing import NamedTuple

from deltaprop.arrays import Array
from deltaprop.tabular.data.constraints import promises
from deltaprop.tabular.data.schema import Schema, read_schema
from deltaprop.tabular.data.source import TrainingData
from deltaprop.tabular.data.validation import ValidationReader
from deltaprop.tabular.features.target_encoding import candidate_features
from deltaprop.tabular.forecast.backtest import Backtest
from deltaprop.tabular.forecast.forecaster import Forecaster
from deltaprop.tabular.forecast.timeline import Timeline
from deltaprop.tabular.in_memory import InMemoryTraining
from deltaprop.tabular.intervals.calibration import learn_intervals
from deltaprop.tabular.intervals.main_columns import learn_main_columns
from deltaprop.tabular.intervals.unseen_levels import customer_column, predict_unseen_levels
from deltaprop.tabular.members.distillation import distilled
from deltaprop.tabular.members.feature_trial import best_features
from deltaprop.tabular.members.runner import Runner
from deltaprop.tabular.model.diagnostics import diagnose
from deltaprop.tabular.model.evaluation import ScoredRows
from deltaprop.tabular.model.explanation import Explainer
from deltaprop.tabular.model.reviewing import Reviewer
from deltaprop.tabular.model.table_model import TableModel, UnseenLevels
from deltaprop.tabular.objectives.tasks import Task
from deltaprop.tabular.outofcore.training import OutOfCoreTraining
from deltaprop.tabular.settings import Reporter, Settings
from deltaprop.tabular.training import Training


class FitResult(NamedTuple):
    model: TableModel
    schema: Schema
    held_out: ScoredRows
    places: Array | None
    """Each held-out row has this place among the user's rows that have a target."""
    out_of_fold: Array | None
    warnings: list[str]


def fit(
    data: TrainingData,
    choose_task: Callable[[Schema], Task],
    settings: Settings,
    reporter: Reporter,
    read_validation: ValidationReader | None = None,
) -> FitResult:
    # Read the data once, to learn how its columns are written and what its target holds.
    task = choose_task(schema := read_schema(data))
    schema = task.screened(data, schema)
    validation = read_validation and task.screened_validation(read_validation(schema), schema)
    early_warnings = schema.messages.to_keep()
    reporter.warn(schema.messages.warnings)
    objective = task.objective(schema)

    # Choose the folds, among all the rows or, if they are not in memory, among a sample.
    training: Training = (
        InMemoryTraining(data, schema, objective, settings, validation)
        if data.loaded
        else OutOfCoreTraining(data, schema, objective, settings, reporter)
    )

    # Encode the target into features, and keep those that help in a short trial.
    times = data.times if schema.time is None else training.table.values(schema.time)
    candidates = candidate_features(training.table, training.splits, schema, training.allows_means)
    table = best_features(candidates, training.splits, times, settings, training.seed)
    training.table = table

    # Train on the earlier rows to test forecasts, and then train on every fold.
    runner = Runner(table, settings, training.seed)
    timeline = Timeline.of(table, schema, times)
    backtest = Backtest(runner, training.hyperparameters, timeline)
    runner.report_to(reporter.progress, training.networks and training.networks + backtest.networks)
    backtest.run()
    trained = training.train(runner)

    # Blend the networks, learn each series, and predict each row as if it had not been trained on.
    members, importance = trained.shipped.blend(table.encoder)
    if settings.distil:
        trained = distilled(runner, trained, members, training.notes)
        members, _ = trained.shipped.blend(table.encoder)
    objective = trained.shipped.calibrated_objective()
    forecaster = Forecaster(timeline, backtest, objective, members, settings.engine)
    held_out = forecaster.extrapolated(trained.scored.held_out(trained.duplicates))

    # Calibrate the decision threshold and the intervals on those rows.
    objective = task.with_threshold(objective, held_out.outcomes(objective))
    customers = None if training.has_own_folds else customer_column(table, importance, held_out)
    unseen = None
    if customers is not None:
        unseen = predict_unseen_levels(runner, trained, objective, customers)
    intervals = learn_intervals(runner, held_out, unseen, data.predicts_rates)
    encoder, main_columns = learn_main_columns(
        table, trained.shipped, importance, timeline.names, customers, settings.engine
    )

    # Score the model, and look for anything that should make its user doubt the score.
    constraints = promises(encoder, objective.subject)
    model = TableModel(
        encoder=encoder,
        objective=objective,
        members=members,
        scores=held_out.scores(objective),
        importance=importance,
        rows=trained.shipped.rows,
        intervals=intervals,
        forward=backtest.scores,
        backtest=backtest.record,
        forecast=forecaster.forecast(intervals),
        unseen_levels=unseen and UnseenLevels(str(customers), unseen.scores(objective)),
        reference=Explainer(table.encoder, objective, members).reference(held_out, importance),
        main_columns=main_columns,
        notes=(*schema.notes, *training.notes, *backtest.notes, *constraints),
        validated=table.has_validation_set,
    )
    warnings = diagnose(model, trained.shipped, held_out, schema.origin.target or "y")

    # Keep summaries of the rows, for the report and the drift check.
    reviewer = Reviewer(model, timeline, schema.time, settings.engine)
    scored = reviewer.scored(held_out, data.predicts_rates)
    model = reviewer.reviewed(scored, [*early_warnings, *warnings])
    model = model.without_unread_features(data.predicts_rates)
    out_of_fold = training.out_of_fold(runner, trained, held_out, model)
    return FitResult(model, schema, scored, training.places(held_out), out_of_fold, warnings)
