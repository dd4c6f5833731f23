"""Every test may use the harness's fixtures. docs/testing.md lists them."""

pytest_plugins = ["tests.cluster.fixtures", "tests.services.keyring"]
