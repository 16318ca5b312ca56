"""Trains an ensemble in stages, so that time goes only to networks that will count."""

import time

import numpy as np

from deltaprop.modelfile.network import StoredNetwork
from deltaprop.tabular.features.folds import Fold
from deltaprop.tabular.members.ensemble import Ensemble, FoldResult
from deltaprop.tabular.members.linear import fit_linear
from deltaprop.tabular.members.plans import LINEAR, SMOOTH, plan_for
from deltaprop.tabular.members.runner import Entry, Runner, Stage

MAX_SMOOTH_NOISE = 0.01
"""A smooth network is slow, and pays only where the others leave under this share of the loss."""


def train_ensemble(
    runner: Runner, folds: list[Fold], deadline: float, stage: Stage = Stage.ENSEMBLE
) -> Ensemble:
    table, settings = runner.table, runner.settings
    plan, folds = plan_for(settings, table, len(folds)), [*map(table.with_encodings, folds)]
    choices, refitted = list(plan.hyperparameters), dict[int, StoredNetwork]()
    results = [
        FoldResult(f.held, f.take(table.samples, f.held), {}, len(f.train), f.rest) for f in folds
    ]

    def train(pairs: list[tuple[int, int]], needed: int = 0) -> None:
        entries = [Entry(choices[i], folds[fold], (stage + i, fold)) for i, fold in pairs]
        for trained, (i, fold) in zip(runner.train(entries, deadline, needed), pairs, strict=True):
            if trained:
                results[fold].candidates[i] = trained

    def ensemble() -> Ensemble:
        done = [i for i, result in enumerate(results) if result.candidates]
        rows = np.count_nonzero(np.bincount(np.concatenate([folds[i].train for i in done])))
        finished, equal = [results[i] for i in done], plan.members is not None
        return Ensemble(table.objective, choices, finished, int(rows), equal, refitted)

    train(plan.screening(len(folds)), needed=settings.workers)
    if plan.tries_smooth and table.objective.units and _has_little_noise(ensemble()):
        choices.append(SMOOTH)
        train([(len(choices) - 1, 0)])
        losses = {i: min(each.curve.held_out) for i, each in results[0].candidates.items()}
        if losses and choices[min(losses, key=losses.__getitem__)] is SMOOTH:
            train([(len(choices) - 1, fold) for fold in range(1, len(folds))])
        else:
            results[0].candidates.pop(len(choices) - 1, None)
    if plan.finalists:
        ranking = np.argsort(-ensemble().votes, kind="stable").tolist()
        pairs = plan.final(ranking, len(folds))
        train([(i, fold) for i, fold in pairs if i not in results[fold].candidates])
    complete = all(result.candidates for result in results) and time.time() < deadline
    if plan.members is None and complete and (linear := fit_linear(table, folds, settings.engine)):
        refitted[len(choices)] = linear.network
        for result, candidate in zip(results, linear.candidates, strict=True):
            result.candidates[len(choices)] = candidate
        choices.append(LINEAR)
    return ensemble()


def _has_little_noise(ensemble: Ensemble) -> bool:
    fold, objective = ensemble.folds[0], ensemble.objective
    predictions = objective.predictions(fold.outputs(ensemble.votes, slice(None)))
    ours, trivial = objective.errors(objective.outcomes(fold.held, predictions))
    return bool(ours.sum() < MAX_SMOOTH_NOISE * trivial.sum())
