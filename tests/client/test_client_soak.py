import soak


def test_a_short_soak_loses_repeats_and_reorders_nothing(tmp_path):
    report = soak.run(tmp_path, clients=4, messages=120, kills=6, servers=2, epoch_ms=50, seed=1)
    assert (report["sent"], report["kills"]) == (120, {"servers": 3, "clients": 3})
    assert [report[fault] for fault in ("lost", "repeated", "reordered", "unknown")] == [0] * 4
    assert report["all_acknowledged"]
