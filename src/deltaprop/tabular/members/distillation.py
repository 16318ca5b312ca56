"""Trains one network, the student, to give the outputs of the whole ensemble.

The shipped student has learned from networks that saw every row, so no row can score it. A second
student learns from one fold's networks alone, and that fold's held-out rows score it instead.
"""

from dataclasses import replace

import numpy as np

from deltaprop.arrays import Array
from deltaprop.columns.encoder import Encoder
from deltaprop.engines.interface import Samples
from deltaprop.tabular.features.folds import Fold
from deltaprop.tabular.members.averaging import mean_output
from deltaprop.tabular.members.ensemble import Ensemble, Member, Trained
from deltaprop.tabular.members.plans import student_for
from deltaprop.tabular.members.runner import Entry, Runner, Stage

COPIES_OF_EACH_ROW, MAX_SWAPPED_SHARE = 8, 0.3
"""Copies with some cells from other rows show the student what lies between the training rows."""
MIN_STUDENT_ROWS, MAX_STUDENT_ROWS, MAX_STUDENT_CELLS = 16_000, 160_000, 1 << 25
"""A small table needs more copies to fill its space, and a large one is limited by memory."""
STUDENT_HELD_OUT_SHARE = 0.03
"""The teacher's outputs have no noise, so a few rows are enough to choose a checkpoint."""


def distilled(runner: Runner, trained: Trained, members: list[Member], notes: list[str]) -> Trained:
    """Return the student as an ensemble of one, and add a note on what that costs."""
    if len(members) == 1:
        notes.append("The ensemble came down to one network, so there was nothing to distil.")
        return trained
    table, settings, random = runner.table, runner.settings, np.random.default_rng(runner.seed)
    objective, fold = table.objective, trained.scored.folds[0]
    unscored = np.setdiff1d(table.counted, fold.rows) if trained.in_memory else table.counted
    teachers = [(m.share, m.network) for m in members], fold.networks(trained.scored.votes)
    inputs = [
        _with_swapped_cells(table.encoder, table.samples.inputs[rows], random)
        for rows in (table.counted, unscored)
    ]
    outputs = [
        mean_output(t, x, settings.engine, None) for t, x in zip(teachers, inputs, strict=True)
    ]
    samples = Samples(np.concatenate(inputs), np.concatenate(outputs, dtype=np.float32))
    student, entries = student_for(settings, objective.outputs), []
    for number, rows in enumerate(np.split(np.arange(len(samples.targets)), [len(inputs[0])])):
        held, train = np.split(rows, [int(len(rows) * STUDENT_HELD_OUT_SHARE) + 1])
        entries.append(Entry(student, Fold(train, held, len(train)), (Stage.STUDENT, number)))
    taught = replace(table, samples=samples, objective=objective.for_student(), fitters=())
    shipped, scored = Runner(taught, settings, runner.seed).train(entries, settings.deadline, 2)
    assert shipped
    assert scored

    predicted = mean_output([(1.0, scored.network)], fold.held.inputs, settings.engine, None)
    candidate = replace(scored, outputs=predicted, curve=shipped.curve)
    folds = [replace(fold, candidates={0: candidate})]
    ensemble = Ensemble(
        objective, [student], folds, trained.shipped.rows, True, {0: shipped.network}
    )
    theirs = replace(trained.scored, folds=[fold])
    after, before = (e.held_out(trained.duplicates).scores(objective) for e in (ensemble, theirs))
    change, title = after.loss / (before.loss or 1) - 1, objective.metrics[1].title
    notes.append(
        f"One network stands in for an ensemble of {len(members)}. On {after.rows:,} held-out "
        f"rows, that changed the {title} by {change:+.1%}."
    )
    return trained._replace(shipped=ensemble, scored=ensemble)


def _with_swapped_cells(encoder: Encoder, inputs: Array, random: np.random.Generator) -> Array:
    """Return copies of the rows in random order, each with its own share of swapped cells."""
    count = np.clip(COPIES_OF_EACH_ROW * len(inputs), MIN_STUDENT_ROWS, MAX_STUDENT_ROWS)
    count = min(count, MAX_STUDENT_CELLS // inputs.shape[1])
    copies: Array = inputs[random.permutation(max(count, len(inputs)))[:count] % len(inputs)]
    shares = random.uniform(0, MAX_SWAPPED_SHARE, count)
    for indices in encoder.dependent_indices.values():
        rows = np.flatnonzero(random.random(count) < shares)[:, None]
        copies[rows, indices] = inputs[random.integers(len(inputs), size=rows.shape), indices]
    return copies
