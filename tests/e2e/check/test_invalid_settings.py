"""The real API server agrees on which security settings are invalid."""

from tests.harness.security_settings import INVALID, VALID, pod_with


def test_the_server_agrees(make_namespace):
    namespace = make_namespace(level=None)
    wrong = []
    for settings in INVALID + VALID:
        answer = namespace.cluster.request("POST", f"{namespace.path}/pods?dryRun=All", pod_with(settings).manifest)
        if answer.status_code != (422 if settings in INVALID else 201):
            wrong.append((settings, answer.text[:300]))
    assert wrong == []
