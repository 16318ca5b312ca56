"""Which networks each effort trains, and on which folds."""

from dataclasses import dataclass, replace
from typing import final

from deltaprop.tabular.features.folds import DEFAULT_FOLDS
from deltaprop.tabular.features.table import EncodedTable
from deltaprop.tabular.members.hyperparameters import Hyperparameters
from deltaprop.tabular.settings import EFFORTS, Settings

# Networks that are unlike each other blend best, so these three differ in how they read a number.
SHARP = Hyperparameters(length=1.4)
WAVY = replace(SHARP, purpose="for gradual changes", bins=32, waves=1.5, curve_rate=0.02)
WITH_COMMON_VALUES = replace(
    SHARP, purpose="for levels and common values", common=True, level_rate=0.1
)

FAST = Hyperparameters("for speed", hidden=(48, 48, 48), dropout=0.01, length=0.45)
FOR_SMALL_TABLES = [
    Hyperparameters("for few rows", hidden=(128,), bins=16, dropout=0.1),
    Hyperparameters("for few rows", bins=16, curve_rate=0.02, scale_rate=1, dropout=0.1),
]
SMOOTH = Hyperparameters(
    "for a smooth target",
    hidden=(64, 64),
    bins=1,
    rate=0.5,
    scale_rate=1,
    curve_rate=0,
    dropout=0,
    decay=0.001,
    precise=True,
)
LINEAR = Hyperparameters(hidden=())
FOR_WIDE_TABLES = Hyperparameters("for many columns", hidden=(32, 32), bins=4, length=0.3)
MAX_FEATURES_PER_ROW = 10
"""With more, a deep network can only memorise the rows, so one small one is enough to try."""
WIDE_LAYERS = (128, 128, 128)
"""Tables with many rows or many outputs gain from wider layers, and others do not."""
SEARCH = [
    replace(SHARP, hidden=WIDE_LAYERS, dropout=0.1),
    replace(SHARP, hidden=(64,) * 5, bins=256, waves=6, decay=0.005),
    replace(SHARP, hidden=(96,) * 3, rate=2, dropout=0, scale_rate=2),
    replace(WAVY, hidden=WIDE_LAYERS, bins=64, waves=3, curve_rate=0.005, decay=0.01, dropout=0.1),
    replace(WAVY, hidden=(192, 96), waves=0, rate=0.5, dropout=0.2),
    replace(WITH_COMMON_VALUES, hidden=(128, 128), level_rate=0.2, dropout=0.2),
]
SMALL_TABLE_ROWS, MEDIUM_TABLE_ROWS = 700, 2000
"""Below these, two folds hold too few rows to choose by, and training every network is cheap."""
LARGE_TABLE_ROWS, MANY_OUTPUTS = 30_000, 10
"""From these on, the narrow networks underfit."""


@final
@dataclass(frozen=True)
class Plan:
    """All settings train on the first `screening_folds`, and the best `finalists` on the rest."""

    hyperparameters: list[Hyperparameters]
    screening_folds: int = 1_000_000
    finalists: int = 0
    members: int | None = None
    """If the user fixes the number of networks, they all count the same."""
    tries_smooth: bool = False
    """If the target turns out to have little noise, a smooth network then joins in."""

    def screening(self, folds: int) -> list[tuple[int, int]]:
        """Return the networks that train first, as the indices of their settings and folds."""
        settings, first = range(len(self.hyperparameters)), range(min(folds, self.screening_folds))
        return [(setting, fold) for setting in settings for fold in first][: self.members]

    def final(self, ranking: list[int], folds: int) -> list[tuple[int, int]]:
        rest = range(self.screening_folds, folds)
        return [(setting, fold) for setting in ranking[: self.finalists] for fold in rest]

    def networks(self, folds: int) -> int:
        return len(self.screening(folds)) + self.finalists * max(folds - self.screening_folds, 0)


def usual_folds(settings: Settings) -> int:
    """With more folds, each network learns from more of the rows."""
    chooses_networks = not (settings.n_members or settings.fixes_architecture)
    return 2 * DEFAULT_FOLDS if settings.effort == "best" and chooses_networks else DEFAULT_FOLDS


def plan_for(settings: Settings, table: EncodedTable, folds: int) -> Plan:
    plan = _usual_plan(settings.effort, table, bool(settings.n_members))
    choices = [replace(each, **settings.fixed) for each in plan.hyperparameters]
    if not settings.fixes_architecture and not settings.n_members:
        return replace(
            plan,
            hyperparameters=choices,
            tries_smooth=settings.effort != "fast" and not settings.fixed,
        )
    choices, count = (
        choices[: 1 if settings.fixes_architecture else None],
        settings.n_members or folds,
    )
    return Plan([choices[i % len(choices)] for i in range(-(-count // folds))], members=count)


def plan_out_of_core(settings: Settings) -> list[Hyperparameters]:
    """Return the settings of each network, for data that is not in memory. They are all alike."""
    usual = FAST if settings.effort == "fast" else _widened(SHARP)
    members = settings.n_members or 2 ** EFFORTS.index(settings.effort)
    return [replace(usual, **settings.fixed)] * members


def student_for(settings: Settings, outputs: int) -> Hyperparameters:
    """A teacher's outputs have no noise, so its student needs no dropout, and hardly any decay."""
    hidden = WIDE_LAYERS if outputs >= MANY_OUTPUTS else SHARP.hidden
    student = replace(WITH_COMMON_VALUES, hidden=hidden, dropout=0, decay=0.002, length=0.5)
    fixed = {name: value for name, value in settings.fixed.items() if name != "epochs"}
    return replace(student, purpose="distilled from the ensemble", **fixed)


def _widened(hyperparameters: Hyperparameters) -> Hyperparameters:
    return replace(hyperparameters, hidden=WIDE_LAYERS, dropout=0.05, length=1.0)


def _usual_plan(effort: str, table: EncodedTable, has_own_count: bool) -> Plan:
    rows, outputs, encoder = len(table.distinct), table.objective.outputs, table.encoder
    if encoder.width > MAX_FEATURES_PER_ROW * rows and effort != "best" and not has_own_count:
        return Plan([FOR_WIDE_TABLES])
    if effort == "fast":
        return Plan([replace(FAST, hidden=(96, 96)) if outputs >= MANY_OUTPUTS else FAST])
    large = rows >= LARGE_TABLE_ROWS or outputs >= MANY_OUTPUTS
    usual = [SHARP, WAVY, *[WITH_COMMON_VALUES] * bool(encoder.embedding(1, True).categories)]
    choices = [_widened(each) if large else each for each in usual]
    choices += FOR_SMALL_TABLES * (rows < SMALL_TABLE_ROWS) + SEARCH * (effort == "best")
    if rows < (MEDIUM_TABLE_ROWS if effort == "normal" else SMALL_TABLE_ROWS):
        return Plan(choices)
    return Plan(choices, 2, 2) if effort == "normal" else Plan(choices, 3, 4)
