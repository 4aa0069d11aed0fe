"""Keys with fields, filters, policies and the reading of events, with no fleet."""

import io
import operator
import random

import pytest

from pyteems import Audience, TeemsError, Topic
from pyteems._cli._event_input import read_events
from pyteems._formats.fields import attribute_of, value_in
from pyteems._formats.filters import parse_condition, ranges_of
from pyteems._formats.policy import rules_of
from pyteems._formats.topic import parse_posting_key, parse_reading_key, public_half

TOPIC = Topic.new({"price": "float", "size": "int", "symbol": "text", "at.time": "time"})
POSTING, READING = parse_posting_key(TOPIC.posting_key), parse_reading_key(TOPIC.reading_key)
TESTS = {
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    ">=": operator.ge,
    ">": operator.gt,
}
NUMBERS = [0, -0.0, 1, -1, 19, 20, 2**31 - 1, 2**31, -(2**31), 2**53 + 1, 10**60, -(10**60)]
FRACTIONS = [19.99, 19.990001, 20.000000001, -0.5, 1e-60, -1e-60, 1e300]


def verdicts(where, event):
    """Whether the enclave lets it through, and whether the subscriber then shows it."""
    condition = parse_condition(where, READING.fields)
    ranges = ranges_of(condition, READING.fields, public_half(READING))
    attributes = [attribute_of(value_in(event, f), f, POSTING.bodies) for f in POSTING.fields]
    passes = all(low <= each <= high for each, (low, high) in zip(attributes, ranges, strict=True))
    return passes, all(each.holds(event) for each in condition)


@pytest.mark.parametrize(("name", "values"), [("size", NUMBERS), ("price", NUMBERS + FRACTIONS)])
def test_the_enclave_passes_all_that_match_and_the_subscriber_shows_no_other(name, values):
    for spelt, test in TESTS.items():
        for bound in values if spelt == "==" else NUMBERS + FRACTIONS:
            for value in values:
                passes, shown = verdicts(f"{name} {spelt} {bound!r}", {name: value})
                assert shown == test(value, bound)
                assert passes or not shown


def test_the_enclave_holds_back_what_does_not_match():
    rng = random.Random(1)
    where = '10 <= price < 20 and size > 2.5 and symbol == "ACME" and at.time >= "2030-01-02"'
    shown = 0
    for _ in range(500):
        event = {
            "price": rng.uniform(5, 25),
            "size": rng.randrange(6),
            "symbol": rng.choice(["ACME", "ACME", "acme"]),
            "at": {"time": rng.choice(["2030-01-02T00:30+01:00", "2030-01-02T00:00Z"])},
        }
        if rng.random() < 0.2:
            del event[rng.choice(list(event))]
        passes, matches = verdicts(where, event)
        assert passes == matches
        shown += matches
    assert shown > 10


@pytest.mark.parametrize(
    "where",
    [
        "symbol='Zoë' AND price<20",
        "20 > price && symbol == “Zoe\u0308”",
        ' price ≤ 19 and symbol="Zoë"\n',
    ],
)
def test_a_filter_may_be_typed_as_in_other_languages(where):
    assert verdicts(where, {"price": 19, "symbol": "Zoë"}) == (True, True)
    assert verdicts(where, {"price": 21, "symbol": "Zoë"}) == (False, False)


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ("price < 1 or price > 2", 'cannot have "or"'),
        ("not price < 1", 'cannot have "not"'),
        ("size in (1, 2)", 'cannot have "in"'),
        ("price != 3", "one range for each field"),
        ('symbol < "M"', "no order"),
        ("symbol == ACME", "text goes in quotes"),
        ("Price < 3", "did you mean price"),
        ('price < "20"', "must be a number"),
        ("size == 2.5", "whole number"),
        ('at.time > "today"', "must be a time"),
        ("price < 19,99", 'cannot read "19,99"'),
        ("price * 2 < 5", 'cannot read "\\*"'),
        ("price < 1e999", "too large"),
        ("size > 5 and size < 6", "no size can pass"),
        ("price <", "not comparisons"),
        ("", "not comparisons"),
        ({0: (1, 2)}, "is a string"),
    ],
)
def test_what_cannot_be_ranges_is_refused_with_its_cause(where, cause):
    with pytest.raises(TeemsError, match=cause):
        verdicts(where, {})


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        (dict.fromkeys("abcde", "int"), "at most 4"),
        ({"price": "flaot"}, "did you mean float"),
        ({"unit price": "int"}, "is a word"),
        (["price:int"], "map names to types"),
    ],
)
def test_bad_fields_are_refused(fields, cause):
    with pytest.raises(TeemsError, match=cause):
        Topic.new(fields)


def test_the_fields_are_part_of_a_key():
    assert parse_reading_key(f"> {TOPIC.posting_key}\n> {TOPIC.reading_key}.\n") == READING
    key = TOPIC.reading_key
    for wrong in (key.split("+")[0], key.rpartition("+")[0], key.replace(":int", ":float")):
        with pytest.raises(TeemsError, match="part of the key"):
            parse_reading_key(wrong)


def test_a_policy_fails_closed(tmp_path):
    keys = [Topic.new().posting_key for _ in range(3)]
    (tmp_path / "policy.toml").write_text(
        f"""\ufeff[public]
        Posting-Key = "{keys[0]}"
        allow = ['price < 20', 'kind != "quote"']
        deny = 'secret == true'
        [staff]
        posting_key = "{keys[1]}"
        [nobody]
        posting_key = "{keys[2]}"
        allow = []""",
        encoding="utf-8",
        newline="\r\n",
    )
    public, staff, nobody = rules_of(Audience.load(tmp_path / "policy.toml"))
    for event, is_public in [
        ({"price": 5, "secret": False}, True),
        ({"price": 50, "kind": "news", "secret": False}, True),
        ({"price": 50, "secret": False}, False),
        ({"price": 5, "secret": True}, False),
        ({"price": 5}, False),
    ]:
        assert [each.admit(event) for each in (public, staff, nobody)] == [is_public, True, False]
    for event, cause in [({"secret": "no"}, "true or false"), ({"Secret": False}, "is spelt")]:
        with pytest.raises(TeemsError, match=cause):
            public.admit(event)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[a]\nposting_key = 'KEY'\ndenny = 'x < 1'", r"\[a\]: .* did you mean deny"),
        ("deny = 'x < 1'\n[a]\nposting_key = 'KEY'", "below an audience's name"),
        ("[a]\nallow = 'x < 1'", "no posting_key"),
        ("[a]\nposting_key = 'KEY'\n[b]\nposting_key = 'KEY'", "same posting key"),
        ("[a]\nposting_key = 'KEY'\nallow = true", "is a string"),
        ("", "from 1 to 64 audiences"),
    ],
)
def test_a_bad_policy_is_refused(tmp_path, text, cause):
    (tmp_path / "policy.toml").write_text(text.replace("KEY", TOPIC.posting_key))
    with pytest.raises(TeemsError, match=f"policy.toml: .*{cause}"):
        Audience.load(tmp_path / "policy.toml")


def test_events_are_read_from_lines_or_indented():
    text = '\ufeff{"a": 1}\r\n\n{\n  "b": [\n    2\n  ]\n}\n3 "four"\n\n[5]'
    events = [(1, {"a": 1}), (3, {"b": [2]}), (8, 3), (8, "four"), (10, [5])]
    assert list(read_events(io.StringIO(text).readline)) == events


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{}\n{'a': 1}\n", "line 2 .* double quotes"),
        ('{}\n\n{"a": 1\n', "line 3 is not JSON"),
        ("[" * 100_000, "nests too deeply"),
    ],
    ids=["quotes", "cut", "deep"],
)
def test_a_bad_event_is_named_by_its_line(text, cause):
    with pytest.raises(TeemsError, match=cause):
        list(read_events(io.StringIO(text).readline))
