"""Every option is in the table, which gives it its flag and its config key, and in the docs."""

from dataclasses import fields
from pathlib import Path

import pytest

from kubectl_secure.podspec.options import POD_OPTIONS, PodOptions

DOCS = Path(__file__).resolve().parents[3] / "docs"


def test_every_field_has_a_row():
    """`mounts` is made from `mount_words` after the options have been merged."""
    assert {field.name for field in fields(PodOptions)} == {option.field for option in POD_OPTIONS} | {"mounts"}


@pytest.mark.parametrize("option", POD_OPTIONS, ids=lambda option: option.field)
def test_the_flag_and_the_key_are_documented(option):
    assert f"`{option.flag}" in (DOCS / "commands.md").read_text()
    assert f"`{option.config_key}`" in (DOCS / "configuration.md").read_text()
