"""How the harness finds a real engine, and sees where it listens."""

import ipaddress
import os
import socket
import sys

import pytest

from tests.harness.admission.engine_process import Program, kernel_address, local_addresses, named_program

PROGRAM, CRDS = "KUBECTL_SECURE_TEST_KYVERNO", "KUBECTL_SECURE_TEST_KYVERNO_CRDS"


def test_an_engine_that_is_not_named_skips_even_in_ci(monkeypatch):
    monkeypatch.setenv("CI", "true")
    monkeypatch.delenv(PROGRAM, raising=False)
    with pytest.raises(pytest.skip.Exception, match=f"name its program in {PROGRAM} and its CRDs in {CRDS}"):
        named_program("Kyverno")


def test_a_wrong_variable_fails(monkeypatch, tmp_path):
    program, crds = tmp_path / "engine", tmp_path / "crds"
    monkeypatch.setenv(PROGRAM, str(program))
    monkeypatch.delenv(CRDS, raising=False)
    with pytest.raises(pytest.fail.Exception, match="not an executable file"):
        named_program("Kyverno")
    program.touch(0o700)
    with pytest.raises(pytest.fail.Exception, match=f"{CRDS} must name the folder"):
        named_program("Kyverno")
    monkeypatch.setenv(CRDS, str(crds))
    with pytest.raises(pytest.fail.Exception, match="not a folder"):
        named_program("Kyverno")
    crds.mkdir()
    assert named_program("Kyverno") == Program(program.resolve(), crds.resolve())


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_listener_is_seen_while_it_is_open():
    address = ipaddress.ip_address("127.0.0.9")
    with socket.create_server((str(address), 0)):
        assert address in local_addresses(os.getpid())
    assert address not in local_addresses(os.getpid())


@pytest.mark.skipif(sys.byteorder != "little", reason="the samples are little-endian")
@pytest.mark.parametrize(
    ("text", "address", "is_loopback"),
    [
        ("0100007F:1F90", "127.0.0.1", True),
        ("00000000:1F90", "0.0.0.0", False),
        ("00000000000000000000000000000000:1F90", "::", False),
        ("00000000000000000000000001000000:1F90", "::1", True),
        ("0000000000000000FFFF00000100007F:1F90", "127.0.0.1", True),
    ],
)
def test_the_kernels_addresses(text, address, is_loopback):
    assert (str(kernel_address(text)), kernel_address(text).is_loopback) == (address, is_loopback)
