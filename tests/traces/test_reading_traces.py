"""Traces as people have them."""

import gzip
import warnings
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from trace_support import teems

from pyteems._errors import InputError, TeemsWarning
from pyteems._traces import trace_file
from pyteems._traces.trace import load_trace

ROWS = [("7", "007", 1082040961), ("007", "Zoë", 1082041000), ("Zoë", "7", 1082127361)]
EXPECTED = [("7", "007", 0), ("007", "Zoë", 39), ("Zoë", "7", 86400)]


def messages(source):
    trace = load_trace(source)
    columns = zip(trace.senders, trace.receivers, trace.times_us / 1e6, strict=True)
    return [(trace.users[sender], trace.users[to], time) for sender, to, time in columns]


def spelled(head, form):
    lines = [
        form.format(s=s, r=r, t=t, d=datetime.fromtimestamp(t, UTC), n=n)
        for n, (s, r, t) in enumerate(ROWS[::-1])
    ]
    return head + "\n".join(lines)


@pytest.mark.parametrize(
    ("head", "form"),
    [
        ("", "{s} {r} {t}"),
        ("src dst time\n", "  {s}   {r} \t{t} "),
        ("# Messages from one to another over time\n# Nodes: 3\n", "{s}\t{r}\t{t}"),
        ("# Format: UNIXTS, DST, SRC\n", "{t} {r} {s}"),
        ("% asym positive\n% 3 3 3\n", "{s} {r} 1 {t}"),
        ("", "{s},{r},-10,{t}.0"),
        ("", "{s} {r} {d:%Y-%m-%d %H:%M:%S}"),
        ("", "{s},{r},{d:%Y-%m-%d,%H:%M:%S}"),
        ("", "{d:%Y-%m-%dT%H:%M:%SZ}|{s}|{r}"),
        ("", "{s}, {r}, {t}000"),
        ("", "{s} {r} {t:.18e}"),
        ("\ufeffExport of 2004;;\r\n;;\r\nTo;FROM;Time (ms)\r\n", '"{r}";"{s}";{t}000,0;\r\n;;\r'),
        (",Sender ID,recipient_id,subject,created_at\n", '{n},{s},{r},"a, b",{d} '),
        ("date,time,source,from,to\n", "{d:%Y/%m/%d,%H:%M:%S},web,{s},{r}"),
        ('"from" "to" "moment"\n', '"{s}" "{r}" {t}\n"from" "to" "moment"'),
        ("sep=;\nu;v;t\n", "{s};{r};{d:%Y-%m-%d %H:%M:%S} +0200"),
    ],
)
def test_every_spelling_gives_the_same_messages(head, form, tmp_path):
    data = spelled(head, form).encode()
    for content in (data, gzip.compress(data)):
        (tmp_path / "trace").write_bytes(content)
        with warnings.catch_warnings(action="error"):
            assert messages(tmp_path / "trace") == EXPECTED


def test_tables_and_arrays_are_traces():
    table = pd.DataFrame(ROWS, columns=["a", "b", "c"])
    dated = table.assign(c=pd.to_datetime(table["c"], unit="s"), size=1)
    dated = dated.rename(columns={"a": "src", "b": "dst", "c": "timestamp"}).iloc[:, ::-1]
    for source in (table, dated, np.array(ROWS), iter(ROWS)):
        assert messages(source) == EXPECTED
    with pytest.raises(InputError, match="row 1: the sender is missing"):
        load_trace(table.assign(a=["7", None, "8"]))
    with pytest.raises(InputError, match="row 0: give a sender"):
        load_trace(["abc"])


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (spelled("Our messages\n", "{s},{r},{t}"), "line 1 is taken for a title"),
        (spelled("#general,7,5\n", "{s},{r},{t}"), "line 1 is a comment"),
        (spelled("a,b,5\nfrom,to,time\n", "{s},{r},{t}"), "line 1 is above the header"),
    ],
)
def test_no_line_that_may_be_a_message_is_left_out_in_silence(text, warning, tmp_path):
    (tmp_path / "trace").write_text(text, "utf-8")
    with pytest.warns(TeemsWarning, match=warning):
        assert messages(tmp_path / "trace") == EXPECTED


@pytest.mark.parametrize(
    "ids", [("Ann@x.org", "ann@x.org"), ("Zoë", "Zoe\u0308"), ("A B", "A\xa0B"), (7, 7.0)]
)
def test_ids_that_only_look_alike_stay_apart_with_a_warning(ids):
    with pytest.warns(TeemsWarning, match="count as two users"):
        assert load_trace([(*ids, 0)]).users == list(map(str, ids))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "has no rows"),
        (b"from,to,time\n", "has no rows"),
        (b"1 2\n3 4\n", "line 1: a row needs a sender, a receiver and a time"),
        (b"a b 1\na b\n", "line 2: 2 values for 3 columns"),
        (b"a,b,1\na,b,1,5\n", "line 2: 4 values for 3 columns"),
        (b"a,b,1\n,b,2\n", "line 2: the sender is missing"),
        (b'a,b,1\n"a,b,2\na,b,3\n', "line 2: a quote"),
        (b"a,b,01/02/2024\na,b,3\n", "line 1: '01/02/2024' is no time"),
        (b"a,b,1\na,b,nan\n", "line 2: 'nan' is no time"),
        (b"a,b,1\na,b,2004-04-15\n", "mixes dates and numbers"),
        (b"a,b,1.08204E+09\n", "a spreadsheet has rounded"),
        (b"a;b;1,455\n", "could be 1455 or 1.455"),
        (b"a b 1082040961\na b 1082040961000\n", "unit is unclear"),
        (b"a b 20040415\na b 20040501\n", "unit is unclear"),
        (b"a b 45352.39\na b 45353.5\n", "unit is unclear"),
        (b"a,b,1\n#N/A,b,2\n", "line 2: the sender is missing"),
        (b"a b 0001-01-01\na b 2004-01-01\n", "spans over 300 years"),
        (b"1082040961 1 2\n", "unclear which column is which"),
        (b"1 2 3 4\n", "unclear which column is which"),
        (b"from,to,to,time\na,b,c,1\n", "two columns are named 'to'"),
        (b"caf\xe9 b 1\n", "not UTF-8"),
        ("a b 1\n".encode("utf-16"), "not UTF-8"),
        (gzip.compress(b"a b 1\n" * 99, mtime=0)[:-9], "damaged gzip"),
        pytest.param(b"a" * 200_000, "characters long", id="long"),
        pytest.param(gzip.compress(b" " * 2**21), "unpacks to over the limit", id="bomb"),
        pytest.param(b"a b 1\n" * 2000, "over the limit of 1,000 lines", id="many"),
    ],
)
def test_a_file_that_cannot_be_read_names_the_cause(content, cause, tmp_path, monkeypatch):
    monkeypatch.setattr(trace_file, "_MAX_BYTES", 2**20)
    monkeypatch.setattr(trace_file, "MAX_MESSAGES", 1000)
    (tmp_path / "trace").write_bytes(content)
    refused = teems("replay", tmp_path / "trace")
    assert (refused.exit_code, refused.stdout) == (1, "")
    assert cause in refused.stderr
