import pytest
import soak


@pytest.mark.parametrize("board", [False, True])
def test_a_short_soak_loses_repeats_and_reorders_nothing(tmp_path, board):
    sizes = {"clients": 4, "messages": 120, "kills": 6, "servers": 2}
    report = soak.run(tmp_path, **sizes, epoch_ms=50, seed=1, board=board)
    assert (report["sent"], report["kills"]) == (120, {"servers": 3, "clients": 3})
    assert [report[fault] for fault in ("lost", "repeated", "reordered", "unknown")] == [0] * 4
    assert report["all_acknowledged"]
    assert (report["due"] > report["sent"]) == board
