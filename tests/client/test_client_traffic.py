from pyteems._client.traffic_audit import audit_traffic


def test_a_chatting_client_looks_silent_and_leaky_ones_do_not():
    report = audit_traffic()
    assert report.letters > 0
    assert report.honest.same_sizes
    assert report.honest.same_timing, report
    assert report.controls_caught, report
