"""Text, short or long, in any language. Its terms reach the networks as a target encoding."""

import re
import zlib
from collections import Counter
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, final

import msgspec
import numpy as np
from scipy import sparse

from deltaprop.arrays import Array
from deltaprop.columns.category import MAX_COUNTED_CHARACTERS, Category, LevelCounts
from deltaprop.columns.cells import Cells
from deltaprop.columns.column import Column, Feature, FeatureType
from deltaprop.columns.distribution import MIN_SHARED_ROWS
from deltaprop.columns.terms import (
    TOKEN_PATTERNS,
    TRIMMED,
    WORD,
    Vocabulary,
    characters_in,
    cleaned,
    decomposed,
)

if TYPE_CHECKING:
    from deltaprop.onnx.graph import Graph

MAX_PHRASE_LEVELS = 30
"""Up to this many distinct phrases are answers to choose from, which do best as levels."""
MIN_WORDY_SHARE = 1 / 3
"""Names and titles often have one word, so only this share of the cells must have several."""
MIN_RECURRING_WORDS = 3
"""Codes such as "PC 123" share a prefix or two, and text shares more words than that."""
TEXT_TRIAL_CHARACTERS = 100_000
"""This much text shows whether words recur, and is split in a moment."""
MIN_SAMPLED_TEXTS = 200
"""However long the cells are, this many are needed to see which words recur."""
MAX_SHORT_TEXT_LENGTH = 60
"""Cells up to this mean length have few words, so their runs of characters are terms too."""
MAX_CHECKED_CHARACTERS = 200
"""The start of a text shows whether its words are known, and is quick to split."""


@final
class Text(Category, frozen=True, tag="text"):
    """A column that is read by its terms and its length. Cells that recur are levels too."""

    vocabularies: tuple[Vocabulary, ...] = ()
    usual_length: Annotated[float, msgspec.Meta(ge=0, le=100)] = 0.0
    """This is the mean of log(1 + characters) over the training cells."""

    @classmethod
    def gatherer(cls) -> type[Column]:
        return Category

    @classmethod
    def claims(cls, statistics: LevelCounts) -> bool:
        """Claims many distinct cells of several words, if some of the words recur."""
        if not statistics.complete or len(statistics.counts) <= MAX_PHRASE_LEVELS:
            return False
        texts, counts = _sample(statistics.counts, TEXT_TRIAL_CHARACTERS)
        cells = [re.findall(WORD, text) for text in texts]
        rows = Counter[str]()
        for words, count in zip(cells, counts.tolist(), strict=True):
            rows.update(dict.fromkeys(words, count))
        wordy = sum(len(words) > 1 for words in cells) > MIN_WORDY_SHARE * len(cells)
        recurring = sum(n >= MIN_SHARED_ROWS and not word.isdecimal() for word, n in rows.items())
        return wordy and recurring >= MIN_RECURRING_WORDS

    def relearned(self, statistics: LevelCounts, rows: int) -> Column:
        merged = Counter[str | None]()
        for text, count in statistics.counts.items():
            merged[cleaned(text or "") or None] += count
        texts, counts = _sample(merged, MAX_COUNTED_CHARACTERS)
        lengths = np.array([len(text) for text in texts])
        short = (lengths * counts).sum() <= MAX_SHORT_TEXT_LENGTH * counts.sum()
        units: Any = ("word", "character")[: 1 + short]
        learned = tuple(filter(None, (Vocabulary.learn(unit, texts, counts) for unit in units)))
        # A rare cell would give its words away.
        common = Counter({t: n for t, n in merged.items() if n >= MIN_SHARED_ROWS})
        category = Category(self.name, "").relearned(replace(statistics, counts=common), rows)
        if not learned:
            return category if category.used else Category(self.name, "left out: no word recurs")
        words = sum(" " not in term for v in learned if v.unit == "word" for term in v.terms)
        note = f"{words:,} words that {MIN_SHARED_ROWS} rows or more have"
        length = float(np.average(np.log1p(lengths), weights=counts).round(1))
        if not isinstance(category, Category) or len(category.levels) < 3:
            category = Category(self.name, "")
        # ONNX trims a cell, but cannot compose it.
        spellings = {*map(decomposed, filter(None, (*category.levels, *category.padded)))}
        others = tuple(sorted({*spellings, *category.padded}.difference(category.levels)))
        return Text(self.name, note, category.levels, category.tables, others, learned, length)

    def measures(self, cells: Cells) -> Array:
        """Returns the share of each cell's words that the model knows, or NaN if it is missing."""
        texts, places = self._texts(cells)
        known = self.vocabularies[0].known_share
        return np.array([known(t[:MAX_CHECKED_CHARACTERS]) if t else np.nan for t in texts])[places]

    @property
    def features(self) -> list[Feature]:
        return [*super().features, Feature(FeatureType.DIRECT), Feature(FeatureType.FINGERPRINT)]

    def encode(self, cells: Cells) -> list[Array]:
        texts, places = self._texts(cells)
        lengths = (
            np.log1p([characters_in(text, self._tokenizer) for text in texts]) - self.usual_length
        )
        hashes = np.array([_hash(text) >> 8 for text in texts])
        return [*(super().encode(cells) if self.levels else ()), lengths[places], hashes[places]]

    def encode_one(self, cell: Any) -> None:
        return None

    def export(self, graph: "Graph", missing: tuple[str, ...]) -> list[str]:
        texts = self._export_texts(graph)
        tokens = graph.tokens(texts, TOKEN_PATTERNS[self._tokenizer]["character"])
        counted = graph.cast(graph.labels(tokens, {graph.PADDING: 0}, default=1), np.float32)
        length = graph("Log", graph("Add", graph("ReduceSum", counted, [1]), np.float32(1)))
        length = _export_if_present(graph, length, texts, missing)
        cells = graph.without_spare_row(texts)
        codes = self.export_codes(graph, cells, missing) if self.levels else []
        return [*codes, graph("Sub", length, np.float32(self.usual_length)), length]

    @property
    def terms(self) -> int:
        return sum(len(vocabulary.terms) for vocabulary in self.vocabularies)

    def term_weights(self, cells: Cells) -> Any:
        """Returns the TF-IDF weights as a sparse array of shape (rows, terms)."""
        texts, places = self._texts(cells)
        return sparse.hstack([each.weights(texts) for each in self.vocabularies], "csr")[places]

    def export_term_weights(self, graph: "Graph", missing: tuple[str, ...]) -> str:
        texts = self._export_texts(graph)
        weights = graph(
            "Concat", *(each.export(graph, texts) for each in self.vocabularies), axis=1
        )
        return _export_if_present(graph, weights, texts, missing)

    @property
    def _tokenizer(self) -> int:
        """Returns the tokenizer's version. The first one read the cells without cleaning them."""
        return max((each.tokenizer for each in self.vocabularies), default=1)

    def _texts(self, cells: Cells) -> tuple[list[str], Array]:
        levels, places = cells.levels()
        texts = [level or "" for level in levels]
        return [*map(cleaned, texts)] if self._tokenizer > 1 else texts, places

    def _export_texts(self, graph: "Graph") -> str:
        """Adds `_texts` to an ONNX graph, with a spare row."""
        texts = graph.with_spare_row(self.name)
        return graph.tokens(texts, TRIMMED, padding="") if self._tokenizer > 1 else texts


def _export_if_present(graph: "Graph", values: str, texts: str, missing: tuple[str, ...]) -> str:
    """Returns the values without their spare row, and as 0 for the rows whose text is missing."""
    present = graph.labels(texts, dict.fromkeys(("", *missing), 0), default=1)
    return graph.without_spare_row(graph("Mul", values, graph.cast(present, np.float32)))


def _hash(text: str) -> int:
    return zlib.crc32(text.encode())


def _sample(counts: Counter[str | None], characters: int) -> tuple[list[str], Array]:
    """Returns distinct cells and their counts, the commonest first and the rest at random."""
    texts = sorted(filter(None, counts), key=lambda text: (-counts[text], _hash(text), text))
    texts = texts[
        : max(int(np.searchsorted(np.cumsum([*map(len, texts)]), characters)), MIN_SAMPLED_TEXTS)
    ]
    return texts, np.array([counts[text] for text in texts])
