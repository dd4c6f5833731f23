from tests.harness.connection.fixtures import authority, isolated, pod, recorder  # noqa: F401
