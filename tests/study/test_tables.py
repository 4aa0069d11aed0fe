import pytest
from study_helpers import channel_files, results, teems

import pyteems


def test_markdown_has_the_settings_that_differ_and_then_the_measures():
    table = results(2, epoch_mean=[0.0204, 0.15], epoch_ci95=[0.0012, 0.02], cpu=[1.5, None])
    *lines, _, caption = pyteems.table(table.assign(traffic="zipf")).splitlines()
    assert lines == [
        "|   M | Epoch time (ms) | CPU per epoch (core-s) |",
        "| --: | --------------: | ---------------------: |",
        "|   1 |      20.4 ± 1.2 |                   1.50 |",
        "|   2 |    150.0 ± 20.0 |                      – |",
    ]
    for words in ("traffic = zipf", "native backend (no SGX)", "95% confidence"):
        assert words in " ".join(caption.split())


def test_the_command_writes_booktabs_with_the_networks_cost(tmp_path):
    chosen = ["--where", "T=1", "--where", "channel=ID", "--columns", "epoch,bytes_max"]
    teems("table", channel_files(tmp_path), *chosen, "--out", tmp_path / "table.tex")
    text = " ".join((tmp_path / "table.tex").read_text("ascii").split())
    assert (
        r"\begin{tabular}{rrr} \toprule M & Epoch time (s) & Most sent by a server (MB) \\ "
        r"\midrule 4 & 4.00 $\pm$ 0.10 & 1625.00 \\ 16 & 1.25 $\pm$ 0.05 & 1.62 \\ \bottomrule"
    ) in text
    assert "N~=~2$^{18}$" in text
    assert "13 Gbps" in text


@pytest.mark.parametrize(
    ("markup", "escaped"),
    [
        (
            "latex",
            r"{[}\textbackslash{}input\{x\} \& 5\% \textbar{} \textless{}b\textgreater{} a\_b",
        ),
        ("markdown", r"\[\\input{x} \& 5% \| \<b\> a_b"),
    ],
)
def test_a_users_text_stays_text(markup, escaped):
    table = results(1, note="[\\input{x} & 5% | <b>\na_b")
    assert escaped in pyteems.table(table, columns="note", format=markup)


def test_a_comparison_is_tabulated_with_its_notes():
    table = results(2, M=4, engine=["direct", "waksman"], epoch_mean=[1.0, 4.0])
    ratios = pyteems.compare(table, where_a={"engine": "direct"}, where_b={"engine": "waksman"})
    text = pyteems.table(ratios, columns="ratio")
    assert "| 0.250 |" in text
    assert "a = table with engine=direct" in text


def test_an_insecure_engine_is_marked():
    table = results(2, M=4, engine=["direct", "insecure-relay"], oblivious=[True, False])
    assert "insecure-relay is INSECURE" in pyteems.table(table)
    assert "insecure-relay is INSECURE" in pyteems.plot(table, style="paper").caption


def test_a_table_that_lacks_the_bytes_for_the_networks_cost_is_refused():
    with pytest.raises(pyteems.TeemsError, match="need bytes_max"):
        pyteems.table(results(network="loopback"))


def test_a_tiny_value_is_not_rounded_to_zero():
    lines = pyteems.table(results(2, chance=[1.234e-9, 0.5]), columns="chance").splitlines()
    assert [line.split()[-2] for line in lines[2:4]] == ["1.23e-09", "0.5"]
