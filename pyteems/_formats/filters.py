"""Conditions such as `10 <= price < 20 and symbol == "ACME"`, and their ranges."""

import itertools
import math
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from pyteems._errors import InputError
from pyteems._formats.board import UNFILTERED, Ranges
from pyteems._formats.fields import NAME, Field, Value, attribute_of, comparable, shown, value_in
from pyteems._formats.text import likely_fix

_MOST_CHARACTERS = 4096
_TESTS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_SPELLINGS = {"=": "==", "≤": "<=", "≥": ">=", "≠": "!=", "<>": "!="}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_TOKEN = re.compile(
    rf"""\s*(?:
      (?P<number> [-+−]? (?:\d+\.?\d*|\.\d+) (?:[eE][-+]?\d+)? (?![\w.,:-]) )
    | (?P<text> "(?:[^"\\]|\\.)*" | '(?:[^'\\]|\\.)*' | [“„][^”“]*[”“] | \u2018[^\u2019]*\u2019 )
    | (?P<test> [=!<>]= | <> | [=<>≤≥≠] )
    | (?P<word> {NAME} | && | \|\| )
    | (?P<other> \S+ )
    )""",
    re.VERBOSE,
)
_CANNOT = {
    "or": "take a filter or a rule for each side",
    "in": "take a filter or a rule for each value",
    "not": "turn the comparison round",
}
_EXAMPLE = 'as in price < 20 and symbol == "ACME"'


class Comparison(NamedTuple):
    field: Field
    test: str
    value: Value

    def holds(self, event: Any, if_absent: bool = False) -> bool:
        """Raises if the event has a value of another type."""
        value = value_in(event, self.field)
        return if_absent if value is None else _TESTS[self.test](value, self.value)


Condition = tuple[Comparison, ...]  # All must hold.


class _Token(NamedTuple):
    kind: str  # "name", "value", "test" or "and".
    value: Any


def parse_condition(text: str, fields: Sequence[Field], *, any_field: bool = False) -> Condition:
    """With `any_field`, one that is not listed has the type of what it is compared with."""
    if not isinstance(text, str):
        raise InputError(f"a condition is a string, {_EXAMPLE}; this is {shown(text)}")
    if len(text) > _MOST_CHARACTERS:
        raise InputError(f"a condition has at most {_MOST_CHARACTERS} characters")
    clauses: list[list[_Token]] = [[]]
    for token in _tokens(text):
        if token.kind == "and":
            clauses.append([])
        else:
            clauses[-1].append(token)
    comparisons = []
    for clause in clauses:
        operands, tests = clause[::2], clause[1::2]
        is_chain = all((token.kind == "test") == at % 2 for at, token in enumerate(clause))
        if not (is_chain and 0 < len(tests) < len(operands)):
            raise InputError(f"{shown(text)} is not comparisons joined by and, {_EXAMPLE}")
        for (left, right), test in zip(itertools.pairwise(operands), tests, strict=True):
            comparisons.append(_comparison(left, test.value, right, fields, any_field))
    return tuple(comparisons)


def ranges_of(condition: Condition, fields: Sequence[Field], salt: bytes) -> Ranges:
    """They let through every event that meets the condition."""
    ranges = list(UNFILTERED)
    for field, test, value in condition:
        if test == "!=":
            raise InputError(
                f"a filter is one range for each field, which {field.name} != … is not; "
                "drop those events yourself"
            )
        if field.type == "int" and not isinstance(value, str) and test != "==":
            below, above = math.floor(value), math.ceil(value)
            value = {"<": above - 1, "<=": below, ">": below + 1, ">=": above}[test]
        bound = attribute_of(value, field, salt)
        least, greatest = ranges[fields.index(field)]
        least = max(least, 1 if "<" in test else bound)
        greatest = greatest if ">" in test else min(greatest, bound)
        if least > greatest:
            raise InputError(f"no {field.name} can pass this filter")
        ranges[fields.index(field)] = least, greatest
    return tuple(ranges)


def _tokens(text: str) -> Iterator[_Token]:
    for found in _TOKEN.finditer(text.strip()):
        word = found[0].strip()
        lower = {"&&": "and", "||": "or"}.get(word, word.lower())
        if found["number"]:
            yield _Token("value", _number(word.replace("−", "-")))
        elif found["text"]:
            yield _Token("value", re.sub(r"""\\(["'\\])""", r"\1", word[1:-1]))
        elif found["test"]:
            yield _Token("test", _SPELLINGS.get(word, word))
        elif found["other"]:
            raise InputError(f"cannot read {shown(word)} in the condition; write it {_EXAMPLE}")
        elif lower in _CANNOT:
            raise InputError(f"a condition cannot have {shown(word)}; {_CANNOT[lower]}")
        elif lower in ("true", "false"):
            yield _Token("value", lower == "true")
        else:
            yield _Token("and" if lower == "and" else "name", word)


def _number(word: str) -> int | float:
    if not math.isfinite(float(word)):
        raise InputError(f"the number {shown(word)} is too large")
    return float(word) if re.search("[.eE]", word) else int(word)


def _comparison(
    left: _Token, test: str, right: _Token, fields: Sequence[Field], any_field: bool
) -> Comparison:
    if left.kind == right.kind:
        hint = "; text goes in quotes" if left.kind == "name" else ""
        raise InputError(
            f"{left.value} {test} {right.value} does not compare a field with a value{hint}"
        )
    if left.kind == "value":
        left, test, right = right, _MIRRORED.get(test, test), left
    types = dict(fields)
    if left.value not in types and not any_field:
        fix = likely_fix(left.value, types) if types else "it was made without any"
        raise InputError(f"this topic has no field {left.value}; {fix}")
    implied = {bool: "bool", str: "text"}.get(type(right.value), "float")
    field = Field(left.value, types.get(left.value, implied))
    if field.type in ("text", "bool") and test in _MIRRORED:
        raise InputError(f"{field.name} is {field.type}, which has no order; compare it with ==")
    is_bound = field.type == "int" and test in _MIRRORED
    return Comparison(
        field, test, comparable(right.value, Field(field.name, "float") if is_bound else field)
    )
