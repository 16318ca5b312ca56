"""Text, short or long, in any language. Its terms reach the networks as target statistics."""

import re
import zlib
from collections import Counter
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, final

import msgspec
import numpy as np
from scipy import sparse

from deltaprop.arrays import Array
from deltaprop.columns.category import MOST_CHARACTERS, Category, LevelCounts
from deltaprop.columns.cells import Cells
from deltaprop.columns.column import Column, Feature, FeatureType, Unseen
from deltaprop.columns.distribution import MIN_SHARED_ROWS
from deltaprop.columns.terms import WORD, Vocabulary

if TYPE_CHECKING:
    from deltaprop.onnx.graph import Graph

LEAST_DISTINCT = 30
SHORT = 60
"""In cells of up to so many characters, runs of characters count too."""


@final
class Text(Category, frozen=True, tag="text"):
    """Cells that recur are levels too."""

    vocabularies: tuple[Vocabulary, ...] = ()
    usual_length: Annotated[float, msgspec.Meta(ge=0, le=100)] = 0.0
    """The mean of log(1 + characters)."""

    @classmethod
    def gatherer(cls) -> type[Column]:
        return Category

    @classmethod
    def claims(cls, statistics: LevelCounts) -> bool:
        """Many distinct cells, with several words, of which a few recur. "PC 123" is a code."""
        if not statistics.complete or len(statistics.counts) <= LEAST_DISTINCT:
            return False
        texts, counts = _sample(statistics, 100_000)
        cells = [re.findall(WORD, text) for text in texts]
        rows = Counter[str]()
        for words, count in zip(cells, counts.tolist(), strict=True):
            rows.update(dict.fromkeys(words, count))
        wordy = sum(len(words) > 1 for words in cells) > len(cells) / 3
        return (
            wordy and sum(n >= MIN_SHARED_ROWS and not w.isdecimal() for w, n in rows.items()) > 2
        )

    def relearned(self, statistics: LevelCounts, rows: int) -> Column:
        texts, counts = _sample(statistics, MOST_CHARACTERS)
        lengths = np.array([len(text) for text in texts])
        short = (lengths * counts).sum() <= SHORT * counts.sum()
        units: Any = ("word", "character")[: 1 + short]
        learned = tuple(filter(None, (Vocabulary.learn(unit, texts, counts) for unit in units)))
        # A rare cell would give its words away.
        common = Counter({t: n for t, n in statistics.counts.items() if n >= MIN_SHARED_ROWS})
        category = Category(self.name, "").relearned(replace(statistics, counts=common), rows)
        if not learned:
            return category if category.used else Category(self.name, "left out: no word recurs")
        words = sum(" " not in term for v in learned if v.unit == "word" for term in v.terms)
        note = f"{words:,} words that {MIN_SHARED_ROWS} rows or more have"
        length = float(np.average(np.log1p(lengths), weights=counts).round(1))
        if not isinstance(category, Category) or len(category.levels) < 3:
            category = Category(self.name, "")
        return Text(
            self.name, note, category.levels, category.tables, category.padded, learned, length
        )

    def unseen(self, cells: Cells) -> Unseen:
        return Unseen([], 0, 0)

    @property
    def features(self) -> list[Feature]:
        return [*super().features, Feature(FeatureType.DIRECT), Feature(FeatureType.FINGERPRINT)]

    def encode(self, cells: Cells) -> list[Array]:
        texts, places = _texts(cells)
        lengths = np.log1p([len(text) for text in texts]) - self.usual_length
        hashes = np.array([_hash(text) >> 8 for text in texts])
        return [*(super().encode(cells) if self.levels else ()), lengths[places], hashes[places]]

    def encode_one(self, cell: Any) -> None:
        return None

    def export(self, graph: "Graph", missing: tuple[str, ...]) -> list[str]:
        tokens = graph.labels(graph.tokens(self.name, "(?s)."), {graph.PADDING: 0}, default=1)
        marked = graph("ReduceSum", graph.cast(tokens, np.float32), [1])
        # Two marks are among them, unless every text is empty.
        length = graph("Log", graph("Max", graph("Sub", marked, np.float32(1)), np.float32(1)))
        length = graph("Mul", length, self._export_presence(graph, missing))
        codes = super().export(graph, missing) if self.levels else []
        return [*codes, graph("Sub", length, np.float32(self.usual_length)), length]

    @property
    def terms(self) -> int:
        return sum(len(vocabulary.terms) for vocabulary in self.vocabularies)

    def term_weights(self, cells: Cells) -> Any:
        """A sparse (rows, terms) array."""
        texts, places = _texts(cells)
        return sparse.hstack([each.weights(texts) for each in self.vocabularies], "csr")[places]

    def export_term_weights(self, graph: "Graph", missing: tuple[str, ...]) -> str:
        weights = graph("Concat", *(v.export(graph, self.name) for v in self.vocabularies), axis=1)
        return graph("Mul", weights, self._export_presence(graph, missing))

    def _export_presence(self, graph: "Graph", missing: tuple[str, ...]) -> str:
        return graph.cast(graph.labels(self.name, dict.fromkeys(("", *missing), 0), 1), np.float32)


def _texts(cells: Cells) -> tuple[list[str], Array]:
    levels, places = cells.levels()
    return [level or "" for level in levels], places


def _hash(text: str) -> int:
    return zlib.crc32(text.encode())


def _sample(statistics: LevelCounts, characters: int) -> tuple[list[str], Array]:
    """Distinct cells and their counts: the commonest first, and then a fair share of the rest."""
    counts = statistics.counts
    texts = sorted(filter(None, counts), key=lambda text: (-counts[text], _hash(text), text))
    texts = texts[: max(int(np.searchsorted(np.cumsum([*map(len, texts)]), characters)), 200)]
    return texts, np.array([counts[text] for text in texts])
