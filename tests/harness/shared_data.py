"""Public test data, which is kept beside the repository and not in it."""

import json
import os
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[3] / "shared"


def shared(name: str) -> Path:
    if not (SHARED / name).exists():
        if SHARED.exists() and os.environ.get("CI", "").lower() in ("true", "1"):
            pytest.fail(f"../shared exists, but has no {name}", pytrace=False)
        pytest.skip(f"../shared/{name} is absent")
    return SHARED / name


def rows(name: str) -> list[dict]:
    return [json.loads(line) for line in shared(name).read_text().splitlines()]
