"""Which of a publisher's audiences gets which events."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from pyteems._errors import InputError
from pyteems._formats.filters import Condition, parse_condition
from pyteems._formats.text import likely_fix, plain_name, read_text
from pyteems._formats.toml import MAX_TOML_BYTES, parse_toml
from pyteems._formats.topic import TopicKey, parse_posting_key

MOST_AUDIENCES = 64
_SETTINGS = ("posting_key", "allow", "deny")


@dataclass(frozen=True)
class Audience:
    """A topic that gets the events which meet one of `allow`, if given, and none of `deny`.

    An event that lacks a field does not meet an `allow` on it, and does meet a `deny`.
    """

    posting_key: str = field(repr=False)
    allow: str | Sequence[str] | None = None
    deny: str | Sequence[str] = ()

    def __post_init__(self) -> None:
        Rules(self)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> list[Self]:
        """Those of a TOML file, which has a table for each."""
        text = read_text(Path(path), MAX_TOML_BYTES)
        try:
            tables = parse_toml(text)
            audiences = [cls._from_table(name, table) for name, table in tables.items()]
            rules_of(audiences)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        return audiences

    @classmethod
    def _from_table(cls, name: str, table: Any) -> Self:
        if not isinstance(table, dict):
            raise InputError(f"{name} must stand below an audience's name, such as [public]")
        settings = {plain_name(key): value for key, value in table.items()}
        try:
            for key in settings.keys() - _SETTINGS:
                raise InputError(f"there is no setting {key}; {likely_fix(key, _SETTINGS)}")
            if len(settings) < len(table):
                raise InputError("a setting is given twice")
            if "posting_key" not in settings:
                raise InputError("it has no posting_key")
            return cls(**settings)
        except InputError as error:
            raise InputError(f"[{name}]: {error}") from None


class Rules:
    """An audience, parsed."""

    def __init__(self, audience: Audience) -> None:
        self.key: TopicKey = parse_posting_key(audience.posting_key)
        self._allow = [()] if audience.allow is None else self._parse(audience.allow)
        self._deny = self._parse(audience.deny)

    def admit(self, event: Any) -> bool:
        """Every comparison is made, so that a value of the wrong type is always refused."""
        allowed = [[each.holds(event) for each in rule] for rule in self._allow]
        denied = [[each.holds(event, if_absent=True) for each in rule] for rule in self._deny]
        return any(map(all, allowed)) and not any(map(all, denied))

    def _parse(self, rules: str | Sequence[str]) -> list[Condition]:
        texts: Sequence[Any] = rules if isinstance(rules, list | tuple) else [rules]
        return [parse_condition(text, self.key.fields, any_field=True) for text in texts]


def rules_of(to: str | Audience | Sequence[Audience]) -> list[Rules]:
    """A posting key alone is an audience that gets everything."""
    given: Sequence[Any] = to if isinstance(to, list | tuple) else [to]
    if not 1 <= len(given) <= MOST_AUDIENCES:
        raise InputError(f"a policy has from 1 to {MOST_AUDIENCES} audiences, not {len(given)}")
    rules = [Rules(each if isinstance(each, Audience) else Audience(each)) for each in given]
    if len({each.key.label for each in rules}) < len(rules):
        raise InputError("two audiences have the same posting key; each needs a topic of its own")
    return rules
