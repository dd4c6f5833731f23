"""The `--duration` of a credential that the API server issues."""

from kubectl_secure.cli.values import Parsed, parse_duration

_SHORTEST_SECONDS = 600  # The API server refuses less, and does not round it up.


def _parse(text: str) -> int:
    if (seconds := int(parse_duration(text))) < _SHORTEST_SECONDS:
        raise ValueError("Kubernetes issues nothing for less than 10m")
    return seconds


LIFETIME = Parsed("DURATION", _parse)
