"""What counts as executed, and what excuses the rest."""

import pytest

from pyteems._audit import coverage, driver
from pyteems._audit.verdicts import CheckFailedError


def function(file, regions, name="f"):
    """As llvm-cov exports one, from pieces of the file's text and how often each ran."""
    text = file.read_text()

    def point(at):
        return [text.count("\n", 0, at) + 1, at - text.rfind("\n", 0, at)]

    spans = [
        [*point(text.index(code)), *point(text.index(code) + len(code)), count, 0, 0, 0]
        for code, count in regions.items()
    ]
    return {"name": name, "filenames": [str(file)], "regions": spans}


def judge(file, *functions, lacking=()):
    return coverage.judge(coverage.measure(functions, [file], lacking))


@pytest.fixture
def file(tmp_path):
    return tmp_path / "route.cpp"


def test_half_a_line_that_did_not_run_fails_and_is_named(file):
    file.write_text("\nif (server.index >= 3 && odd(route)) kept++;\n")
    counts = function(file, {"server.index >= 3": 9, "odd(route)": 0, "kept++": 0})
    with pytest.raises(CheckFailedError, match=r"route.cpp:2: odd\(route\)\nroute.cpp:2: kept"):
        judge(file, counts)


@pytest.mark.parametrize(
    ("code", "excused"),
    [
        ("return Status::bad_frame", True),
        ("{\n  status =  // Why.\n      Status::no_memory;\n}", True),
        ("return route", False),
        ("return table[route]", False),
        ("{ status = Status::no_memory; count[route]++; }", False),
    ],
)
def test_an_excuse_outlasts_comments_and_line_breaks_but_no_other_edit(file, code, excused):
    file.write_text(f"if (failed) {code};")
    counts = function(file, {"failed": 1, code: 0})
    if excused:
        assert judge(file, counts) == 1
    else:
        with pytest.raises(CheckFailedError, match="executed 1 of"):
            judge(file, counts)


def test_what_only_a_newer_cpu_executes_fails_for_an_older_one(file):
    file.write_text("if (wide) swap(a, b);")
    portable = function(file, {"wide": 1, "swap(a, b)": 0}, "kernels_portable.cpp:step")
    avx512 = function(file, {"wide": 1, "swap(a, b)": 1}, "kernels_avx512.cpp:step")
    assert judge(file, portable, avx512) == 0
    with pytest.raises(CheckFailedError, match="swap"):
        judge(file, portable, avx512, lacking=["avx512"])


def test_a_source_without_counts_fails(file, tmp_path):
    file.write_text("run();")
    (other := tmp_path / "hidden.cpp").write_text("#ifndef __clang__\nleak();\n#endif\n")
    with pytest.raises(CheckFailedError, match=r"nothing of hidden\.cpp"):
        coverage.judge(coverage.measure([function(file, {"run()": 1})], [file, other]))


def test_the_list_names_only_code_that_exists():
    listed = coverage.excuses()
    source = coverage.one_line("".join(p.read_text() for p in driver.trusted_sources("*.[ch]pp")))
    codes = [code for excuse in listed["excuse"] for code in excuse.get("code", ())]
    assert [code for code in codes if coverage.one_line(code) not in source] == []
    assert all((driver.SOURCES / name).exists() for name in listed["unmeasured"])
