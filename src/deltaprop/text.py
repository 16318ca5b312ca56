"""Users' text, made safe to show."""

import unicodedata


def printable(text: object, most: int | None = None) -> str:
    """Control characters are spelled out, so that none reaches a terminal or breaks a line."""
    shown = "".join(
        ascii(char)[1:-1] if unicodedata.category(char) in ("Cc", "Cf", "Cs", "Zl", "Zp") else char
        for char in (str(text) if most is None else str(text)[: most + 1])
    )
    return shown if most is None or len(shown) <= most else shown[: most - 1] + "…"


def padded(texts: list[str], most: int = 40) -> list[str]:
    """Printable, and of one width in a terminal, where a Chinese character takes two places."""
    shown = [printable(text, most) for text in texts]
    widths = [
        sum(1 + (unicodedata.east_asian_width(char) in "WF") for char in text) for text in shown
    ]
    widest = max(widths, default=0)
    return [text + " " * (widest - width) for text, width in zip(shown, widths, strict=True)]
