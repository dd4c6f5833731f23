"""Every test may use the harness's fixtures. docs/testing.md lists them."""

pytest_plugins = [
    "tests.harness.cluster.fixtures",
    "tests.harness.admission.fixtures",
    "tests.harness.services.keyring",
]
