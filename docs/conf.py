"""Sphinx's settings for `make docs`.

The pages are plain Markdown with no directives, so that they also read well in the repository.
The functions below add what only a site needs: the menu, and a page for each public name.
"""

import inspect
import re
from pathlib import Path

import deltaprop

ROOT = Path(__file__).parent.parent
GENERATED = ROOT / "docs" / "reference" / "generated"
PUBLIC = {name: getattr(deltaprop, name) for name in deltaprop.__all__} | {
    f"plot.{name}": getattr(deltaprop.plot, name) for name in deltaprop.plot.__all__
}
LINK = re.compile(r"\[([^\]]+)\]\(([^)#]+)\)")

project, release = "deltaprop", deltaprop.__version__
extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.viewcode",
    "sphinx_copybutton",
    "sphinx-mathjax-offline",
]

# The source folder is the whole repository, so a link means the same here as it does there.
include_patterns = ["README.md", "CHANGELOG.md", "docs/**"]
root_doc = "docs/index"
myst_heading_anchors = 4
myst_enable_extensions = ["dollarmath"]
myst_dmath_allow_digits = myst_dmath_allow_space = False  # A price is no equation.
smartquotes = False  # They would turn the two hyphens of a flag into a dash.

default_role = "py:obj"
autodoc_typehints = "none"  # The docstrings give the types in words.
autodoc_member_order = "alphabetical"
autodoc_default_options = {"members": True, "inherited-members": True}
numpydoc_show_class_members = False
numpydoc_attributes_as_param_list = True
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_static_path, html_css_files = ["site.css"], ["site.css"]
html_title = f"deltaprop {release}"
html_show_copyright = html_copy_source = False
copybutton_prompt_text, copybutton_prompt_is_regexp = r">>> |\.\.\. ", True


def write_api_pages(app):
    """Write a page for each public name, which autodoc fills from its docstring."""
    GENERATED.mkdir(exist_ok=True)
    for old in GENERATED.glob("*.rst"):
        old.unlink()
    for name, thing in PUBLIC.items():
        kind = "class" if inspect.isclass(thing) else "function"
        page = f"{name}\n{'=' * len(name)}\n\n.. auto{kind}:: deltaprop.{name}\n"
        (GENERATED / f"{name}.rst").write_text(page, encoding="utf-8")


def is_not_our_method(app, what, name, member, skip, options):
    """Leave out scikit-learn's own methods, and attributes, which the class's docstring lists."""
    module = getattr(member, "__module__", None) or ""
    return skip or not (inspect.isroutine(member) and module.startswith(project))


def hide_internal_signature(app, what, name, thing, options, signature, annotation):
    """Users never construct a result, such as a report, so its docstring lists no parameters."""
    return ("", None) if what == "class" and "\nParameters\n" not in inspect.getdoc(thing) else None


def menu(pages, caption=""):
    """Return a hidden table of contents, from which the theme makes its menu."""
    options = ":hidden:\n" + f":caption: {caption}\n" * bool(caption)
    return "\n```{toctree}\n" + options + "\n" + "\n".join(pages) + "\n```\n"


def adapt_page(app, page, source):
    """Make the menu from the links of index.md and api.md, and mend links that a site lacks."""
    folder, text = (ROOT / page).parent, source[0]
    if page == root_doc:
        for section in text.split("\n## ")[1:]:
            rows = re.findall(r"^\| " + LINK.pattern, section, re.M)
            text += menu([f"{title} <{path}>" for title, path in rows], section.splitlines()[0])
    if page == "docs/reference/api":
        # In the repository, a name links to its source. Here it links to its own page.
        name_link = re.compile(r"^\| \[`([\w.]+)`\]\([^)]+\)", re.M)
        text += menu([f"generated/{name}" for name in name_link.findall(text)])
        text = name_link.sub(r"| [`\1`](generated/\1.rst)", text)
    # A linked file is copied into the site, but a folder cannot be, so only its name stays.
    source[0] = LINK.sub(lambda link: link[1] if (folder / link[2]).is_dir() else link[0], text)


def write_front_page(app, error):
    redirect = f'<!doctype html><meta http-equiv="refresh" content="0; url={root_doc}.html">\n'
    (Path(app.outdir) / "index.html").write_text(redirect, encoding="utf-8")


def setup(app):
    app.connect("builder-inited", write_api_pages)
    app.connect("autodoc-skip-member", is_not_our_method)
    app.connect("autodoc-process-signature", hide_internal_signature, priority=400)
    app.connect("source-read", adapt_page)
    app.connect("build-finished", write_front_page)
