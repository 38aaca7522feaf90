"""A table of text as Markdown and as LaTeX. Whatever a cell holds stays text."""

import re
import unicodedata
from typing import NamedTuple

from pylatexenc.latexencode import unicode_to_latex
from tabulate import tabulate

_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},  # at the start of a row, these would continue the \\ before
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",  # the default encoding has a straight quote in this font alone
    "±": r"$\pm$",
    "–": "--",
    "†": r"$^\dagger$",
}


class TextTable(NamedTuple):
    """The first `n_names` columns hold names, and the others numbers."""

    headings: list[str]
    rows: list[list[str]]
    n_names: int
    note: str

    def markdown(self) -> str:
        headings = [markdown_text(h).replace(r"\[", "[").replace(r"\]", "]") for h in self.headings]
        sides = ["left"] * self.n_names + ["right"] * (len(self.headings) - self.n_names)
        rows = [[*map(markdown_text, row[: self.n_names]), *row[self.n_names :]] for row in self.rows]
        table = tabulate(rows, headings, "pipe", colalign=sides, disable_numparse=True)
        return f"{table}\n\n{markdown_text(self.note)}\n"

    def latex(self) -> str:
        columns = "l" * self.n_names + "r" * (len(self.headings) - self.n_names)
        lines = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule"]
        lines += [" & ".join(map(latex_text, self.headings)) + r" \\", r"\midrule"]
        for row in self.rows:
            numbers = [re.sub(r"-(?=\d)", "$-$", latex_text(cell)) for cell in row[self.n_names :]]
            lines.append(" & ".join([*map(latex_text, row[: self.n_names]), *numbers]) + r" \\")
        body = "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])
        packages = "booktabs,amssymb" if r"\ensuremath" in body else "booktabs"
        return f"% Needs \\usepackage{{{packages}}}.\n% {' '.join(self.note.split())}\n{body}"


def markdown_text(text: str) -> str:
    """Escape what Markdown would act on. An underscore inside a word does nothing."""
    return re.sub(r"[\\`*\[\]<>|$~&]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))


def latex_text(text: str) -> str:
    unjoined = re.split(r"(?<=-)(?=-)", " ".join(text.split()))  # two hyphens would make a dash
    return "{}".join("".join(map(_latex_character, part)) for part in unjoined)


def _latex_character(character: str) -> str:
    """pdfLaTeX reads accented letters, but has Greek letters and most signs only as commands."""
    script = unicodedata.name(character, "").partition(" ")[0]
    is_text = unicodedata.category(character)[0] == "L" and character < "ℂ" and script != "GREEK"
    if character in _LATEX or character.isascii() or is_text:
        return _LATEX.get(character, character)
    return unicode_to_latex(character, unknown_char_warning=False)
