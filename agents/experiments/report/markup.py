"""A table of text as Markdown and as LaTeX. Whatever a cell holds stays text."""

import re
import unicodedata
from typing import NamedTuple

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
        rule = ["---"] * self.n_names + ["---:"] * (len(self.headings) - self.n_names)
        rows = ([*map(markdown_text, row[: self.n_names]), *row[self.n_names :]] for row in self.rows)
        lines = "".join(f"| {' | '.join(cells)} |\n" for cells in (headings, rule, *rows))
        return f"{lines}\n{markdown_text(self.note)}\n"

    def latex(self) -> str:
        columns = "l" * self.n_names + "r" * (len(self.headings) - self.n_names)
        lines = [r"% Needs \usepackage{booktabs}.", f"% {' '.join(self.note.split())}"]
        lines += [rf"\begin{{tabular}}{{{columns}}}", r"\toprule"]
        lines += [" & ".join(map(latex_text, self.headings)) + r" \\", r"\midrule"]
        for row in self.rows:
            numbers = [re.sub(r"-(?=\d)", "$-$", latex_text(cell)) for cell in row[self.n_names :]]
            lines.append(" & ".join([*map(latex_text, row[: self.n_names]), *numbers]) + r" \\")
        return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def markdown_text(text: str) -> str:
    """Escape what Markdown would act on. An underscore inside a word does nothing."""
    return re.sub(r"[\\`*\[\]<>|$~&]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))


def latex_text(text: str) -> str:
    unjoined = re.split(r"(?<=-)(?=-)", " ".join(text.split()))  # two hyphens would make a dash
    return "{}".join("".join(map(_latex_character, part)) for part in unjoined)


def _latex_character(character: str) -> str:
    """pdfLaTeX has Greek letters only as mathematics."""
    if "α" <= character <= "ω" and character not in "ος":
        return f"$\\{unicodedata.name(character).split()[-1].lower().replace('lamda', 'lambda')}$"
    return _LATEX.get(character, character)
