"""The grammar of a .pomdp file: from tokens to tables of assignments."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from pomdp_gym.formats.errors import suggestion
from pomdp_gym.formats.limits import MAX_COUNT, MAX_ENTRIES
from pomdp_gym.formats.table import ANY, WildcardTable
from pomdp_gym.formats.tokens import END, INDEX, NUMBER, RESERVED, Tokens, is_name, quote

KINDS = ("states", "actions", "observations")
PREAMBLE = ("discount", "values", *KINDS)
# What each statement's fields refer to.
FIELDS = {
    "T": ("actions", "states", "states"),
    "O": ("actions", "states", "observations"),
    "OO": ("actions", "states", "states", "observations"),
    "R": ("actions", "states", "states", "observations"),
}


class Parser:
    """Reads a whole file into its attributes. Whether rows sum to 1 is left to the caller."""

    def __init__(self, tokens: Tokens) -> None:
        self.tokens = tokens
        self.discount = 1.0
        self.costs = False
        self.names: dict[str, tuple[str, ...]] = {}
        self._preamble()
        self.is_mdp = "observations" not in self.names
        self.names.setdefault("observations", self.names["states"])
        self._indices = {kind: {name: i for i, name in enumerate(self.names[kind])} for kind in KINDS}
        n_states, n_actions, n_observations = (len(self.names[kind]) for kind in KINDS)
        for kind in ("states", "observations"):
            if (pairs := len(self.names[kind]) * n_actions) > MAX_ENTRIES:
                raise tokens.fault(f"{kind} × actions is {pairs:,}; the limit is {MAX_ENTRIES:,}")

        self.start_line = tokens.line
        self.start = self._start() if tokens.skip("start") else np.full(n_states, 1 / n_states)
        self._start_states = np.flatnonzero(self.start)
        self.transition = WildcardTable(n_actions, n_states, n_states)
        self.observation = WildcardTable(n_actions, n_states, n_states, n_observations)
        self.reward = WildcardTable(n_actions, n_states, n_states, n_observations)
        self.uses_oo = False
        while tokens.word != END:
            self._statement()

    def _preamble(self) -> None:
        tokens, seen = self.tokens, set()
        while (item := tokens.word.lower()) in PREAMBLE:
            if item in seen and item != "discount":
                raise tokens.fault(f"'{item}' is given twice")
            seen.add(item)
            self._colon_after(tokens.take())
            line = tokens.line
            if item == "discount":
                self.discount = self._number()
                if not 0 <= self.discount <= 1:
                    raise tokens.fault(f"the discount is {self.discount:g}; it should lie in [0, 1]", line)
            elif item == "values":
                if tokens.word.lower() not in ("reward", "rewards", "cost", "costs"):
                    raise tokens.expected("'reward' or 'cost'", ("reward", "cost"))
                self.costs = tokens.take().lower().startswith("cost")
            elif not (item == "observations" and self._skip_no_observations()):
                self.names[item] = self._declaration(item)
        for kind in ("states", "actions"):
            if kind not in self.names:
                raise tokens.expected(f"'{kind}:' or another item of the preamble, in UTF-8 text", PREAMBLE)

    def _skip_no_observations(self) -> bool:
        """Some tools write an MDP with `observations: 0`, or with nothing after the colon."""
        tokens = self.tokens
        return self._at_statement() or (not NUMBER.fullmatch(tokens.after) and tokens.skip("0"))

    def _declaration(self, kind: str) -> tuple[str, ...]:
        tokens = self.tokens
        if INDEX.fullmatch(tokens.word):
            if NUMBER.fullmatch(tokens.after):
                raise tokens.fault(f"{kind} takes one count, or names that start with a letter")
            if not 1 <= int(tokens.word) <= MAX_COUNT:
                raise tokens.fault(f"there are {tokens.word} {kind}; there should be 1 to {MAX_COUNT:,}")
            return tuple(map(str, range(int(tokens.take()))))
        names: dict[str, None] = {}
        while not names or not self._at_statement():
            if tokens.word in RESERVED:
                raise tokens.fault(
                    f"{quote(tokens.word)} is a reserved word: it lacks its ':', or cannot be in {kind}"
                )
            if not is_name(tokens.word):
                raise tokens.expected(f"names of {kind} (a letter, then letters, digits, '_' or '-')")
            if tokens.word in names:
                raise tokens.fault(f"{quote(tokens.word)} is listed twice in {kind}")
            if len(names) == MAX_COUNT:
                raise tokens.fault(f"there are more than {MAX_COUNT:,} {kind}, which is the limit")
            names[tokens.take()] = None
        return tuple(names)

    def _start(self) -> np.ndarray:
        tokens, n_states = self.tokens, len(self.names["states"])
        excluding = tokens.skip("exclude")
        listing = excluding or tokens.skip("include")
        self._colon_after("start", [] if listing else ["include", "exclude"])
        if not listing:
            if tokens.word not in self._indices["states"] and tokens.skip("uniform"):
                return np.full(n_states, 1 / n_states)
            lone_index = INDEX.fullmatch(tokens.word) and not NUMBER.fullmatch(tokens.after)
            if self._at_number() and not (lone_index and (n_states > 1 or int(tokens.word) == 0)):
                return np.array([p for p, _ in self._numbers("start", n_states, probabilities=True)])
        listed = {self._reference("states", [] if listing else ["uniform"])}
        while not self._at_statement():
            listed.add(self._reference("states"))
        chosen = (np.isin(np.arange(n_states), list(listed)) | (ANY in listed)) != excluding
        if not chosen.any():
            raise tokens.fault("'start exclude' leaves no state", self.start_line)
        return chosen / chosen.sum()

    def _statement(self) -> None:
        tokens, line = self.tokens, self.tokens.line
        letter = tokens.word.upper()
        if tokens.word.lower() in (*PREAMBLE, "start"):
            raise tokens.fault(
                f"{quote(tokens.word)} is out of place; the order is discount, values, states, actions and "
                "observations, then one start, then T, O and R"
            )
        if letter not in FIELDS:
            raise tokens.expected("a T, O, OO or R statement", (*PREAMBLE, "start"))
        if self.is_mdp and letter in ("O", "OO"):
            raise tokens.fault(f"{letter} needs 'observations:' in the preamble")
        fields = FIELDS[letter][:3] if self.is_mdp else FIELDS[letter]
        self._colon_after(tokens.take())
        words, given = [tokens.word], [self._reference(fields[0])]
        while len(given) < len(fields) and tokens.skip(":"):
            words.append(tokens.word)
            given.append(self._reference(fields[len(given)]))
        header = f"'{letter}: {' : '.join(words)}'"
        if tokens.skip(":"):  # every field is given, and POMDPFiles.jl puts one more colon before the number
            if self.is_mdp and letter == "R":
                self._skip_mdp_observation(header)
            if not self._at_number():
                raise tokens.expected(f"a number after {header}, which has all its fields")
        shape = [len(self.names[kind]) for kind in fields[len(given) :]]
        if len(shape) > 2:
            raise tokens.fault(f"{header} needs a state too; write '*' for all of them", line)

        table = {"T": self.transition, "R": self.reward}.get(letter, self.observation)
        self.uses_oo |= letter == "OO"
        restarts = tokens.word.lower() == "reset"
        for rest, value, at in self._data(letter, header, shape, line):
            pattern = [*given, *rest]
            # O holds for any previous state, and an MDP's R for any observation.
            if len(pattern) < len(table.shape):
                pattern.insert(1 if letter == "O" else 3, ANY)
            if isinstance(value, float):
                table.write(pattern, value, at)
            else:
                table.write_many(pattern, value, at, mark=restarts)

    def _skip_mdp_observation(self, header: str) -> None:
        """Some tools keep R's observation field in an MDP, where it can only be '*'."""
        tokens = self.tokens
        if tokens.skip("*"):
            tokens.skip(":")
        elif is_name(tokens.word) or (
            INDEX.fullmatch(tokens.word) and tokens.after[:1] in tuple("+-.:0123456789")
        ):
            raise tokens.fault(f"{header} names an observation next, but the preamble has no 'observations:'")

    def _data(
        self, letter: str, header: str, shape: list[int], line: int
    ) -> Iterator[tuple[Sequence, float | np.ndarray, int]]:
        """The writes that follow a header: the fields that it left open, the value and the line."""
        tokens, everywhere = self.tokens, [ANY] * len(shape)
        if shape and letter != "R" and tokens.skip("uniform"):
            yield everywhere, 1 / shape[-1], line
        elif len(shape) == 2 and shape[0] == shape[1] and letter != "R" and tokens.skip("identity"):
            yield everywhere, 0.0, line
            yield [np.arange(shape[0])] * 2, np.ones(shape[0]), line
        elif len(shape) == 1 and letter == "T" and tokens.skip("reset"):
            yield everywhere, 0.0, line
            yield [self._start_states], self.start[self._start_states], line
        else:
            # gym-pomdps writes one number after "R: a : s : s'" for every observation.
            one_will_do = letter == "R" and len(shape) == 1 and not self.is_mdp
            numbers = self._numbers(header, math.prod(shape), letter != "R", one_will_do)
            first, at = next(numbers)
            if not shape or (one_will_do and not self._at_number()):
                yield everywhere, first, at
            else:
                yield everywhere, 0.0, line
                yield [0] * len(shape), first, at
            for i, (value, at) in enumerate(numbers, start=1):
                if value:
                    yield divmod(i, shape[-1])[-len(shape) :], value, at

    def _numbers(
        self, header: str, count: int, probabilities: bool, one_will_do: bool = False
    ) -> Iterator[tuple[float, int]]:
        """Exactly `count` numbers, each with its line."""
        tokens, found, line = self.tokens, 0, self.tokens.line
        while found < count and self._at_number():
            line, value = tokens.line, self._number()
            if probabilities and not 0 <= value <= 1:
                raise tokens.fault(f"{header} has the probability {value:g}; it should lie in [0, 1]", line)
            found += 1
            yield value, line
        wanted = f"{header} takes {count:,} number{'s' * (count > 1)}"
        if self._at_number():
            raise tokens.fault(f"{wanted}, but more follow")
        if found < count and not (one_will_do and found == 1):
            at = line if self._at_statement() else tokens.line
            hint = (
                suggestion(tokens.word, ("uniform", "identity", "reset"))
                if probabilities and not found
                else ""
            )
            raise tokens.fault(f"{wanted}; found {found:,}, then {quote(tokens.word)}{hint}", at)

    def _number(self) -> float:
        tokens = self.tokens
        sign = tokens.take() if tokens.word in ("+", "-") else ""
        if not NUMBER.fullmatch(tokens.word) or math.isinf(float(tokens.word)):
            raise tokens.expected("a finite number such as 0.25")
        return float(sign + tokens.take())

    def _reference(self, kind: str, keywords: Sequence[str] = ()) -> int:
        tokens, indices = self.tokens, self._indices[kind]
        word = tokens.word
        if word == "*":
            index = ANY
        elif word in indices:
            index = indices[word]
        elif INDEX.fullmatch(word) and int(word) < len(indices):
            index = int(word)
        else:
            hint = suggestion(word, [*indices, *keywords]) if word[:1].isalpha() else ""
            wanted = f"one of the {kind} (a name, 0 to {len(indices) - 1} or '*')"
            raise tokens.fault(f"expected {wanted}, found {quote(word)}{hint}")
        tokens.take()
        return index

    def _colon_after(self, word: str, keywords: Sequence[str] = ()) -> None:
        if not self.tokens.skip(":"):
            raise self.tokens.expected(f"':' after {quote(word)}", keywords)

    def _at_number(self) -> bool:
        return self.tokens.word in ("+", "-") or NUMBER.fullmatch(self.tokens.word) is not None

    def _at_statement(self) -> bool:
        """Whether a list ends here. Going by the colon lets keywords have any case while `r` stays a name."""
        word, after = self.tokens.word.lower(), self.tokens.after.lower()
        return word == END or after == ":" or (word == "start" and after in ("include", "exclude"))
