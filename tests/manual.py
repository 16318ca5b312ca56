"""Reads the manual's pages, and compares their examples' output with what they show."""

import doctest
import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
FIGURE = re.compile(r"(-?\d+(?:,\d{3})*(?:\.\d*)?)")
FIGURES_MAY_DIFFER = re.compile(r"Your\s+figures\s+may\s+differ\s+slightly")


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def fenced_blocks(page):
    """Return the language and the text of each block of code, in order."""
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def blocks(page, language):
    return [text for each, text in fenced_blocks(page) if each == language]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.M | re.S)


def anchors(page):
    """Return the anchors of the page's headings, as GitHub and the site both spell them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings}


def checker_for(page):
    """Return an exact checker, unless the page tells its readers that its figures may differ."""
    return NearChecker() if FIGURES_MAY_DIFFER.search(prose(page)) else doctest.OutputChecker()


class NearChecker(doctest.OutputChecker):
    """Another processor rounds differently, and so trains a slightly different ensemble.

    The words must be those that the page shows. A figure may be off by 5%, or by one in its last
    digit. Thus a page can show its real output, and not hide it behind comparisons.
    """

    def check_output(self, want, got, optionflags):
        if super().check_output(want, got, optionflags):
            return True
        shown, printed = FIGURE.split(want), FIGURE.split(got)  # Words and figures take turns.
        words = [["".join(each.split()) for each in parts[::2]] for parts in (shown, printed)]
        return words[0] == words[1] and all(map(is_near, shown[1::2], printed[1::2]))


def is_near(shown, printed):
    last_digit = 10.0 ** -len(shown.partition(".")[2])
    a, b = (float(each.replace(",", "")) for each in (shown, printed))
    return abs(a - b) <= max(0.05 * abs(a), 1.01 * last_digit)
