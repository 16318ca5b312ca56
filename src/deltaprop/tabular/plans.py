"""Which recipes each effort trains, and on which folds."""

from dataclasses import dataclass, replace
from typing import Any, final

from deltaprop.tabular.recipes import Recipe

EFFORTS = ("fast", "normal", "best")


@final
@dataclass(frozen=True)
class Plan:
    """All the recipes train on the first `heat_folds`. Then the best `finalists` do on the rest."""

    recipes: list[Recipe]
    heat_folds: int = 1_000_000
    finalists: int = 0
    most_members: int | None = None

    @property
    def equal(self) -> bool:
        """Whoever asks for so many networks gets them all."""
        return self.most_members is not None

    def heats(self, folds: int) -> list[tuple[int, int]]:
        entries = [
            (recipe, fold)
            for recipe in range(len(self.recipes))
            for fold in range(min(folds, self.heat_folds))
        ]
        return entries[: self.most_members]

    def final(self, ranking: list[int], folds: int) -> list[tuple[int, int]]:
        return [
            (recipe, fold)
            for recipe in ranking[: self.finalists]
            for fold in range(self.heat_folds, folds)
        ]

    def members(self, folds: int) -> int:
        return len(self.heats(folds)) + self.finalists * max(folds - self.heat_folds, 0)


def plan_for(
    effort: str, rows: int, folds: int, own: dict[str, Any], n_members: int | None
) -> Plan:
    """`own` holds the fields of a recipe that the user has fixed."""
    plan = _usual(effort, rows)
    if not own and not n_members:
        return plan
    recipes = [replace(plan.recipes[0], **own)] if own else plan.recipes
    count = n_members or folds
    return Plan([recipes[i % len(recipes)] for i in range(-(-count // folds))], most_members=count)


def plan_for_large(effort: str, own: dict[str, Any], n_members: int | None) -> tuple[Recipe, int]:
    """For data that is not in memory: one recipe, and how many networks follow it."""
    return replace(Recipe(), **own), n_members or 2 ** EFFORTS.index(effort)


def _usual(effort: str, rows: int) -> Plan:
    return Plan([Recipe(), Recipe(bins=32)])
