"""Decides how each column is written, from a pass over the whole file, and then converts it."""

import shlex
from collections.abc import Iterator, Mapping
from typing import final

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deltaprop.arrays import Array
from deltaprop.files import spellings
from deltaprop.files.evidence import FORMS, Evidence, gaps_among, plain_numbers
from deltaprop.files.missing import without_missing
from deltaprop.files.reading import Piece, Reading, quoted
from deltaprop.files.sources import Source
from deltaprop.files.spellings import DECIMALS, NUMBER_FORMS, ORDERS
from deltaprop.tabular.cells import EXACT, Kind
from deltaprop.text import printable

_ORDER_NAMES = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}


def _argument(text: str) -> str:
    return shlex.quote(printable(text, 60))


@final
class Survey:
    """`kinds` lists the columns to read, each with the kind that it must have, or None."""

    def __init__(
        self,
        source: Source,
        kinds: Mapping[str, Kind | None],
        earlier: Reading,
        target: str | None = None,
        most_bytes: float = np.inf,
        labelled: bool = False,
    ) -> None:
        self.source, self._kinds, self._earlier = source, kinds, earlier
        self.missing = (*earlier.missing, *source.options.missing)
        self._missing_numbers = spellings.read(".", pa.array(self.missing, pa.string()))
        self.rows = self._size = 0
        self._evidence = {
            name: Evidence(name) for name, kind in kinds.items() if kind != "category"
        }
        self._typed: dict[str, tuple[pa.DataType, str]] = {}
        self._long_labels: str | None = None  # The target, if Parquet has it past 64 bits.
        for piece in source.pieces():
            self._add(piece)
            if target is not None and _outgrows_integers(piece.table[target]):
                self._long_labels = target
            if self._size > most_bytes:
                raise MemoryError(
                    f"{source.name} does not fit in memory. Train on it in pieces, with --stream."
                )
        self.notes = source.notes()
        self.cautions: list[str] = []
        """Notes of what may have been misread, which no caller should keep to itself."""
        self.settled: dict[str, str] = {}
        """The forms that mattered, for new data to follow."""
        self.units: dict[str, str] = {}
        self._forms = {name: self._form(evidence) for name, evidence in self._evidence.items()}
        as_typed = ("boolean", "time") if labelled else ("boolean",)  # Labels keep their spelling.
        if target is not None and kinds[target] is None and self._forms[target] in as_typed:
            del self._forms[target]
        self._integers = {name for name in self._forms if self._needs_integers(name, target)}
        if self._long_labels is not None and kinds[self._long_labels] != "category":
            self._caution_of_rounding(self._long_labels)
        self.notes += self.cautions
        for name, (dtype, where) in self._typed.items():
            if name in self._evidence and self._evidence[name].filled and not self._forms.get(name):
                raise ValueError(
                    f"Column {quoted(name)} holds {dtype} in {where}, but text in another file."
                )

    def pieces(self) -> Iterator[tuple[pa.Table, Piece]]:
        """Each piece converted, and as it stands."""
        for piece in self.source.pieces():
            yield (
                pa.table(
                    {
                        name: self._converted(name, piece.table[name].combine_chunks())
                        for name in self._kinds
                    }
                ),
                piece,
            )

    def _add(self, piece: Piece) -> None:
        self.rows += len(piece.lines)
        for name in self._kinds:
            column = piece.table[name]
            self._size += 8 * len(column) if name in self._evidence else column.nbytes
            if pa.types.is_nested(column.type):
                raise ValueError(
                    f"{piece.source}, column {quoted(name)} holds {column.type}. "
                    f"Leave it out with --drop {_argument(name)}."
                )
            if column.type == pa.string():
                if name in self._evidence:
                    self._evidence[name].add(piece, self.missing)
            elif column.null_count < len(column):
                dtype, where = self._typed.setdefault(name, (column.type, piece.source))
                if _family(dtype) != _family(column.type):
                    raise ValueError(
                        f"Column {quoted(name)} holds {column.type} in {piece.source}, but "
                        f"{dtype} in {where}."
                    )

    def _form(self, evidence: Evidence) -> str | None:
        """None for text."""
        name, kind = evidence.name, self._kinds[evidence.name]
        if not evidence.filled:
            if kind and self.rows > 1 and name not in self._typed:
                self.notes.append(
                    f"Column {quoted(name)} is empty. "
                    "In a workbook, formulas may lack their saved values."
                )
            if kind == "date" or (name in self._typed and _family(self._typed[name][0]) == "date"):
                return "ymd"
            return None if kind is None and evidence.gaps and name not in self._typed else "."
        allowed = FORMS if kind is None else ORDERS if kind == "date" else NUMBER_FORMS
        clean = evidence.clean(allowed)
        if not clean:
            self._refuse_if_mostly_values(evidence, allowed, kind)
            many = len(evidence.words) > 20 and evidence.starts_with_digit > 0.9 * evidence.filled
            if evidence.words and (many or len(evidence.values) > 2):
                self.notes.append(
                    f"Column {quoted(name)} is read as categories: "
                    f"cells such as {quoted(min(evidence.words))} are not plain numbers or dates."
                )
            return None
        if len(evidence.symbols.keys() - {""}) > 1 or {"", "%"} <= evidence.symbols.keys():
            first, second = sorted(evidence.symbols.items(), reverse=True)[:2]
            raise ValueError(
                f"{second[1]}, but another of its cells has {quoted(first[1].text)}. "
                f"Give them one unit, or use --categorical {_argument(name)}."
            )
        if evidence.gaps:
            words = ", ".join(
                f"{quoted(word)} ({count:,})" for word, count in evidence.gaps.most_common(4)
            )
            self.notes.append(f"In column {quoted(name)}, these count as missing: {words}.")
        self._note_unit(evidence, clean[0])
        if clean[0] not in (*DECIMALS, *ORDERS):
            return clean[0]
        form = self._choose(evidence, clean)
        if len(clean) == 1 or evidence.doubt(clean) or (form in ORDERS and len(clean) < 3):
            self.settled[name] = form
        return form

    def _needs_integers(self, name: str, target: str | None) -> bool:
        """Long codes and labels must keep their last digits, as they do in Parquet."""
        form = self._forms[name]
        if form not in DECIMALS or form in self._evidence[name].fractional:
            return False
        size = max(map(abs, self._evidence[name].spans.get(form, (0, 0))))
        typed = self._typed[name][0] if name in self._typed else None
        if size < 2**63 and (typed is None or typed == pa.int64()):
            return size >= EXACT or typed is not None
        if size >= EXACT and (self._kinds[name] is None or name == target):
            self._caution_of_rounding(name)
        return False

    def _caution_of_rounding(self, name: str) -> None:
        caution = (
            f"The numbers of column {quoted(name)} are rounded to 16 digits. "
            f"If they are codes or labels, use --categorical {_argument(name)}."
        )
        self.cautions += [caution] * (caution not in self.cautions)

    def _note_unit(self, evidence: Evidence, form: str) -> None:
        name = evidence.name
        if unit := "time" if form == "time" else max(evidence.symbols, default=""):
            self.units[name] = unit
        if (
            self._earlier.delimiter
            and evidence.symbols
            and unit != (trained := self._earlier.units.get(name, ""))
        ):
            now, then = (quoted(each) if each else "plain numbers" for each in (unit, trained))
            self.cautions.append(
                f"Check column {quoted(name)}: it has {now}, where training had {then}."
                + " 12% is read as 0.12." * ("%" in (unit, trained))
            )

    def _choose(self, evidence: Evidence, clean: list[str]) -> str:
        dated, options = clean[0] in ORDERS, self.source.options
        rivals, flag, said = (
            (ORDERS, "--dates", options.dates)
            if dated
            else (DECIMALS, "--decimal", options.decimal)
        )
        alike = set(self._earlier.forms.values()) & set(rivals)
        trained = self._earlier.forms.get(evidence.name)
        if not trained and not dated and len(alike) == 1:
            trained = alike.pop()
        if required := said or (trained if dated else None):
            if required not in clean and (dated or evidence.doubt(list(rivals))):
                why = (
                    f"{flag} {said}"
                    if said
                    else (
                        f"the training file's order, {_ORDER_NAMES[required]}. "
                        "If this file has another, give --dates"
                    )
                )
                raise ValueError(f"{evidence.misfits[required]}, which does not fit {why}.")
            return required if required in clean else clean[0]
        if "ymd" in clean and evidence.doubt(clean):
            # Days that are taken for two-digit years spread the dates over three decades.
            spans = {form: evidence.spans[form][1] - evidence.spans[form][0] for form in clean}
            clean = (
                [form for form in clean if spans[form] <= 3 * min(spans.values())]
                if len(evidence.values) > 20
                else clean
            )
        if not (doubt := evidence.doubt(clean)):
            return clean[0]
        shown = {
            forms[0]
            for other in self._evidence.values()
            if other.filled and len(forms := other.clean(rivals)) == 1
        }
        if len(shown) == 1 and shown <= set(clean):
            return shown.pop()
        if dated:
            raise ValueError(
                f"{doubt}, which could be {' or '.join(_ORDER_NAMES[form] for form in clean)}. "
                f"Say which with {' or '.join(f'--dates {form}' for form in clean)}."
            )
        if not shown and trained and self.source.delimiter == self._earlier.delimiter:
            return trained
        if not shown and "." in doubt.text and self.source.delimiter != ";" and trained != ",":
            return "."
        raise ValueError(
            f"{doubt}, where the mark could be a decimal one or set off thousands. "
            "Name the decimal mark with --decimal . or --decimal ,"
        )

    def _refuse_if_mostly_values(
        self, evidence: Evidence, allowed: tuple[str, ...], kind: Kind | None
    ) -> None:
        best = max(allowed, key=lambda form: evidence.fits[form])
        mostly = evidence.fits[best] >= evidence.filled / 2 and (
            len(evidence.values) > 1 or evidence.fits[best] > 0.9 * evidence.filled
        )
        if kind is None and (
            best == "boolean"
            or not (mostly or (len(evidence.values) > max(7, 3 * len(evidence.words))))
        ):
            return
        misfit, name = evidence.misfits[best], _argument(evidence.name)
        noun = "dates" if best in ORDERS else "times" if best == "time" else "numbers"
        cure = f"Mend it, or count it as a gap with --missing {_argument(misfit.text)}"
        if kind is None:
            cure += f", or use --categorical {name} or --drop {name}"
        written = (
            " that are written another way"
            if misfit.text in evidence.values or not evidence.words
            else ""
        )
        raise ValueError(f"{misfit} in a column of {noun}{written}. {cure}.")

    def _converted(self, name: str, column: pa.Array) -> pa.Array:
        if name == self._long_labels and self._kinds[name] == "category":
            column = column.cast(pa.string())
        if column.type != pa.string():
            words = (*self._earlier.missing_in(column.type), *self.source.options.missing)
            return without_missing(column, words) if words else column
        if (form := self._forms.get(name)) is None:
            if self.missing:
                column = without_missing(column, self.missing)
            return column.dictionary_encode()
        values = plain_numbers(column) if form == "." and not self.missing else None
        if values is None:
            encoded = column.dictionary_encode()
            gaps = gaps_among(encoded.dictionary, self.missing).to_numpy(zero_copy_only=False)
            distinct = np.full(len(gaps) + 1, np.nan)
            distinct[:-1][~gaps] = spellings.read(form, encoded.dictionary.filter(~gaps))
            values = distinct[encoded.indices.fill_null(len(gaps)).to_numpy()]
        if form in ORDERS:
            return (
                pa.array((values * 1e6).round(), from_pandas=True)
                .cast(pa.int64(), safe=False)
                .cast(pa.timestamp("us"))
            )
        values = np.where(np.isin(values, self._missing_numbers), np.nan, values)
        if name in self._integers:
            return _as_integers(values, column, form)
        return pa.array(values, from_pandas=True)


def _as_integers(values: Array, cells: pa.Array, mark: str) -> pa.Array:
    """`values` are the cells as floats, which have lost the last digits of the long ones."""
    whole, long = np.nan_to_num(values).astype(np.int64), np.abs(values) >= EXACT
    sizes = spellings.bare_digits(cells.filter(long), mark).cast(pa.int64()).to_numpy()
    whole[long] = np.sign(whole[long]) * sizes
    return pa.array(whole, mask=np.isnan(values))


def _outgrows_integers(column: pa.ChunkedArray) -> bool:
    whole = pa.types.is_decimal(column.type) and column.type.scale == 0
    return whole and any(abs(end or 0) >= 2**63 for end in pc.min_max(column).as_py().values())


def _family(dtype: pa.DataType) -> str:
    if pa.types.is_timestamp(dtype) or pa.types.is_date(dtype):
        return "date"
    return "text" if pa.types.is_dictionary(dtype) or "binary" in str(dtype) else "number"
