from envbuild.core.report import Check
from envbuild.verify.smoke.nodes import reasons, requiring_gpus, status_rows


def gpu_checks(status, reason=""):
    return [
        Check(name=name, device="cuda", status=status, reason=reason) for name in ("gpu", "knn")
    ]


NODES = {
    "a": gpu_checks("passed"),
    "b": gpu_checks("skipped", "no GPU"),
    "c": gpu_checks("skipped", "no GPU"),
    "d": [Check(name="job", device="cpu", status="failed", reason="killed")],
}


def test_one_table_of_nodes_against_checks():
    assert status_rows(NODES) == [
        ("gpu", "cuda", "passed", "skipped", "skipped", "-"),
        ("knn", "cuda", "passed", "skipped", "skipped", "-"),
        ("job", "cpu", "-", "-", "-", "failed"),
    ]


def test_each_reason_is_given_once_and_failures_first():
    assert reasons(NODES) == ["d: failed job: killed", "b, c: skipped gpu, knn: no GPU"]


def test_requiring_gpus_fails_the_nodes_without_one():
    assert status_rows(requiring_gpus(NODES))[0][2:] == ("passed", "failed", "failed", "-")
