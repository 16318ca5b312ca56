"""Cuts text into terms, and weighs those that a model knows, in Python and in ONNX.

Both sides cut by one pattern, and fold case by one table. So the pattern names ranges of
characters, where classes such as \\w would differ between them.
"""

import re
import unicodedata
from collections.abc import Sequence
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any, Final, Literal, Self, final

import msgspec
import numpy as np
from scipy import sparse

from deltaprop.arrays import Array
from deltaprop.columns.distribution import MIN_SHARED_ROWS

if TYPE_CHECKING:
    from deltaprop.onnx.graph import Graph

MAX_VOCABULARY_TERMS = 40_000
"""Rarer terms add little accuracy, and each one adds to the model file and to an ONNX row."""
# Thai to Myanmar, Khmer, kana, Han and emoji have no spaces, so each character is a word.
_ALONE = "!?\u0e00-\u109f\u1780-\u17ff\u2600-\u27bf\u3040-\u9fff\U0001f300-\U0003ffff"
_LETTERS = "0-9A-Za-z\u00c0-\u0dff\u10a0-\u177f\u1800-\u1fff\ua000-\ud7a3\uff10-\uff19\uff21-\uff9f"
WORD = f"[{_ALONE}]|[{_LETTERS}]+"
PHRASE = re.compile(rf"\s|[{_ALONE}]{{5}}")
"""A trimmed cell has several words if it has a space, or more unspaced characters than a name."""
_SIGNS = (
    "#$%&*+<=>@^|~¢-¥©®°±\u20a0-\u20cf\u2100-\u25ff\u27c0-\u2bff\uffe0-\uffe6\U0001f000-\U0001f2ff"
)
_FLAG_OR_SMILEY = "[\U0001f1e6-\U0001f1ff]{2}|[:;=]['-]?[()]"
# ONNX cannot compose text, so an accent, or the rest of a Korean syllable, stays with its letter.
_ACCENT = "[\u0300-\u036f\u1160-\u11ff\u3099\u309a]"
_SPACES = "\t-\r\x1c- \x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000"
TRIMMED = f"(?s)[^{_SPACES}](?:.*[^{_SPACES}])?"
"""This matches what `str.strip` leaves."""
TOKEN_PATTERNS = {
    1: {"word": WORD, "character": "(?s)."},
    2: {
        "word": f"{_FLAG_OR_SMILEY}|[{_ALONE}{_SIGNS}]{_ACCENT}*|[{_LETTERS}]+",
        "character": f"(?s).{_ACCENT}*",
    },
}
"""Each version of the tokenizer has its patterns. Model files of formats 3 and 4 use the first."""
TOKENIZER: Final = 2
"""New models use this version, which cleans each text and has terms for symbols."""
_NGRAM_LENGTHS = {"word": (1, 2), "character": (2, 3, 4)}
_TOKEN_SEPARATORS = {"word": " ", "character": ""}


@lru_cache(maxsize=1 << 16)
def _folded(token: str) -> str:
    """Returns "good" for "Good" and "GOOD". A word such as "iPhone" stays as it is."""
    lower = token.lower()
    return (
        lower
        if token in (lower.capitalize(), lower.upper()) and len(lower) == len(token)
        else token
    )


def cleaned(text: str) -> str:
    """Returns the text without the spaces around it, and with its accents composed."""
    return unicodedata.normalize("NFC", text.strip())


def decomposed(text: str) -> str:
    return unicodedata.normalize("NFD", text)


def characters_in(text: str, tokenizer: int) -> int:
    """Returns how many character tokens the text has."""
    accents = 0 if tokenizer == 1 or text.isascii() else len(re.findall(_ACCENT, text[1:]))
    return len(text) - accents


def _terms(unit: str, pattern: str, text: str) -> list[str]:
    """Returns the n-grams of a text's words or characters."""
    tokens, separator = (
        [*map(_folded, re.findall(pattern, text))],
        _TOKEN_SEPARATORS[unit],
    )
    runs = (zip(*(tokens[i:] for i in range(n)), strict=False) for n in _NGRAM_LENGTHS[unit])
    return [term for run in runs for term in map(separator.join, run)]


def _vectorizer(unit: str, pattern: str, terms: Sequence[str] | None = None) -> Any:
    from sklearn.feature_extraction.text import CountVectorizer

    analyzer = partial(_terms, unit, pattern)
    return CountVectorizer(analyzer=analyzer, vocabulary=terms, binary=True, dtype=np.float32)


@final
class Vocabulary(msgspec.Struct, frozen=True, eq=False, dict=True):
    """The known terms, which are words and their pairs, or runs of two to four characters."""

    unit: Literal["word", "character"]
    terms: tuple[str, ...]
    rarities: Array
    """These are the terms' inverse document frequencies."""
    tokenizer: Literal[1, 2] = 1

    def __post_init__(self) -> None:
        if not 0 < len(set(self.terms)) == len(self.terms) or self.rarities.shape != (
            len(self.terms),
        ):
            raise ValueError("a vocabulary needs distinct terms, each with its rarity")

    @classmethod
    def learn(
        cls, unit: Literal["word", "character"], texts: list[str], counts: Array
    ) -> Self | None:
        """Learns from distinct texts and their counts. Returns None if no term recurs."""
        pattern = TOKEN_PATTERNS[TOKENIZER][unit]
        if not any(_terms(unit, pattern, text) for text in texts):
            return None
        vectorizer = _vectorizer(unit, pattern)
        rows = vectorizer.fit_transform(texts).T @ counts.astype(float)
        kept = np.sort(np.argsort(-rows, kind="stable")[:MAX_VOCABULARY_TERMS])
        if not len(kept := kept[rows[kept] >= MIN_SHARED_ROWS]):
            return None
        rarities = (1 + np.log(counts.sum() / rows[kept])).astype(np.float32)
        return cls(unit, tuple(vectorizer.get_feature_names_out()[kept]), rarities, TOKENIZER)

    def weights(self, texts: list[str]) -> Any:
        """Returns a sparse TF-IDF row of length 1 for each text."""
        found = sparse.csr_array(self._vectorizer.transform(texts))
        found.data *= self.rarities[found.indices]
        rows = np.repeat(np.arange(len(texts)), np.diff(found.indptr))
        found.data /= np.sqrt(np.bincount(rows, found.data**2))[rows]
        return found

    def known_share(self, text: str) -> float:
        """Returns the share of a text's tokens that occur in some term, apart from signs."""
        tokens = [token for token in re.findall(self._pattern, text) if token.isalnum()]
        return sum(_folded(token) in self._tokens for token in tokens) / (len(tokens) or 1)

    @cached_property
    def _tokens(self) -> frozenset[str]:
        return frozenset(self.terms if self.unit == "word" else "".join(self.terms))

    def export(self, graph: "Graph", texts: str) -> str:
        """Adds `weights` to an ONNX graph, as a dense array."""
        separator = _TOKEN_SEPARATORS[self.unit]
        runs = [
            term.split(separator) if separator else re.findall(self._pattern, term)
            for term in self.terms
        ]
        numbers = {token: i for i, token in enumerate(sorted(set().union(*runs)), 1)}
        spellings = {
            spelling: number
            for token, number in numbers.items()
            for spelling in (token, token.capitalize(), token.upper())
            if _folded(spelling) == token
        }
        if self.tokenizer > 1:
            spellings |= {decomposed(spelling): number for spelling, number in spellings.items()}
        order = sorted(range(len(runs)), key=lambda i: len(runs[i]))
        longest = _NGRAM_LENGTHS[self.unit][-1]
        found = graph(
            "TfIdfVectorizer",
            graph.labels(graph.tokens(texts, self._pattern), spellings),
            mode="IDF",
            min_gram_length=1,
            max_gram_length=longest,
            max_skip_count=0,
            ngram_counts=[sum(len(r) for r in runs if len(r) <= n) for n in range(longest)],
            ngram_indexes=order,
            pool_int64s=[numbers[token] for i in order for token in runs[i]],
        )
        weights = graph("Mul", found, self.rarities)
        return graph("Div", weights, graph("Max", graph("ReduceL2", weights, [1]), np.float32(1)))

    @cached_property
    def _vectorizer(self) -> Any:
        return _vectorizer(self.unit, self._pattern, self.terms)

    @property
    def _pattern(self) -> str:
        return TOKEN_PATTERNS[self.tokenizer][self.unit]
