"""Users' text, made safe to show."""

import sys
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from os.path import commonprefix

_SYMBOLS = {"δ    ": "delta", "∂": "d", "→": "->", "²": "2", "×": "x", "…": "..."}


def printable(text: object, most: int | None = None) -> str:
    """Control characters are spelled out, so that none reaches a terminal or breaks a line."""
    shown = "".join(
        ascii(char)[1:-1] if unicodedata.category(char) in ("Cc", "Cf", "Cs", "Zl", "Zp") else char
        for char in (str(text) if most is None else str(text)[: most + 1])
    )
    return shown if most is None or len(shown) <= most else shown[: most - 1] + "…"


def shortened(names: Iterable[object], most: int) -> list[str]:
    """Printable, and still apart. The middle of a long name is cut, unless only that differs."""
    texts = [printable(name) for name in names]
    limits = [most if text.isascii() else most * 2 // 3 for text in texts]
    short = [
        text if len(text) <= limit else f"{text[: limit // 2]}…{text[-((limit - 1) // 2) :]}"
        for text, limit in zip(texts, limits, strict=True)
    ]
    for cut in [cut for cut, count in Counter(short).items() if count > 1]:
        alike = [i for i, each in enumerate(short) if each == cut]
        shared = len(commonprefix([texts[i] for i in alike]))  # noqa: RUF071
        for i in alike:
            start = max(shared - limits[i] // 4, 0)
            short[i] = printable("…" * (start > 0) + texts[i][start:], limits[i])
    counts = Counter(short)
    return [each + f" ({i + 1})" * (counts[each] > 1) for i, each in enumerate(short)]


def padded(texts: list[str], most: int = 40) -> list[str]:
    """Printable, and of one width in a terminal, where a Chinese character takes two places."""
    from rich.cells import cell_len, set_cell_size

    shown = [printable(text, most) for text in texts]
    widest = max(map(cell_len, shown), default=0)
    return [set_cell_size(text, widest) for text in shown]


def one_form(text: str) -> str:
    """What the spellings share that differ only in their characters' width or composition."""
    if text.isascii():
        return text
    narrow = (
        unicodedata.normalize("NFKC", char)
        if unicodedata.decomposition(char).startswith(("<wide>", "<narrow>"))
        else char
        for char in text
    )
    return unicodedata.normalize("NFC", "".join(narrow))


def usual_spellings(counts: Mapping[str, float]) -> dict[str, str]:
    """For each text, the commonest one that has the same `one_form`."""
    usual: dict[str, str] = {}
    ranked = sorted(counts, key=lambda text: (-counts[text], text))
    return {text: usual.setdefault(one_form(text), text) for text in ranked}


def for_console(text: str) -> str:
    """Returns lines that are safe to print, with our symbols in ASCII if the output needs that."""
    text = "\n".join(map(printable, text.split("\n")))
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    for symbol, plain in _SYMBOLS.items():
        text = text if symbol[0].encode(encoding, "ignore") else text.replace(symbol, plain)
    return text


def quoted(text: object) -> str:
    return f"'{printable(text, 60)}'"
