"""Users' text, made safe to show."""

import unicodedata


def printable(text: object, most: int | None = None) -> str:
    """Control characters are spelled out, so that none reaches a terminal or breaks a line."""
    shown = "".join(
        ascii(char)[1:-1] if unicodedata.category(char) in ("Cc", "Cf", "Cs", "Zl", "Zp") else char
        for char in (str(text) if most is None else str(text)[: most + 1])
    )
    return shown if most is None or len(shown) <= most else shown[: most - 1] + "…"
