"""An edit changes one user's lines, however the file is written, and the file is replaced safely."""

import json
import os

import pytest
import yaml

from kubectl_secure.errors import Failure
from kubectl_secure.kubeconfig import edit
from kubectl_secure.kubeconfig.edit import KubeconfigEdit

NEW = {"command": "x", "args": ["y", "1e3"]}
HEAD = "# naïve 🙂\nusers:\n"
TAIL = "\n# The other one.\n-   name: 'other'   # as it was\n    user: {token: \"é\"}\n"
LINES = '  exec:\n    command: x\n    args:\n    - "y"\n    - "1e3"\n'.replace("\n  ", "\n    ")
INLINE = '"exec": {"command": "x", "args": ["y", "1e3"]}'


def edited(path, content: bytes) -> bytes:
    path.write_bytes(content)
    pending = KubeconfigEdit(path)
    pending.set_user("me", "exec", NEW, ("token", "client-key-data"), {"exec": NEW})
    pending.save()
    return path.read_bytes()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("\n    token: t\n", f"\n  {LINES}"),
        (
            "  # mine\n    token: t\n    # why\n    as: 'ada' # her\n    client-key-data: |\n      a\n      b\n",
            f"  # mine\n  {LINES}    # why\n    as: 'ada' # her\n",
        ),
        ("\n    as: ada # her\n", f"\n    as: ada # her\n  {LINES}"),
        ("\n    exec:\n      args:\n      - a\n      env:\n    token:\n", f"\n  {LINES}"),
        (" {as: ada, token: t}\n", f" {{as: ada, {INLINE}}}\n"),
        (" {token: t, as: ada, client-key-data: k,}\n", f" {{as: ada, {INLINE},}}\n"),
        (" {}\n", f"\n  {LINES}"),
        ("\n", f"\n  {LINES}"),
    ],
)
@pytest.mark.parametrize(("newline", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r\n", "utf-16")])
def test_only_the_users_lines_change(tmp_path, before, after, newline, encoding):
    def file(user):
        return f"{HEAD}- name: me\n  user:{user}{TAIL}".replace("\n", newline).encode(encoding)

    assert edited(tmp_path / "config", file(before)) == file(after)


@pytest.mark.parametrize("indent", [2, 4, "\t"])
def test_json_keeps_its_layout(tmp_path, indent):
    def file(*users, **more):
        return json.dumps({"users": [{"name": name, "user": user} for name, user in users], **more}, indent=indent)

    path = tmp_path / "config"
    edited(path, file(("me", {"token": "t", "as": "ada", "client-key-data": "k"})).encode())
    pending = KubeconfigEdit(path)
    pending.add("user", "old", {"token": "t"})
    pending.add("context", "c", {"user": "old"})
    pending.save()
    contexts = [{"name": "c", "context": {"user": "old"}}]
    assert path.read_text() == file(("me", {"as": "ada", "exec": NEW}), ("old", {"token": "t"}), contexts=contexts)


@pytest.mark.parametrize("users", ["", "users:", "users: []", "users: null", "users:\n    -   name: a-b\n# end"])
def test_an_entry_is_added_to_any_list(tmp_path, users):
    path = tmp_path / "config"
    path.write_text(f"kind: Config\n{users}")
    earlier = yaml.safe_load(path.read_text()).get("users") or []
    pending = KubeconfigEdit(path)
    pending.add("user", "no", {"token": "012"})
    pending.save()
    assert yaml.safe_load(path.read_text())["users"] == [*earlier, {"name": "no", "user": {"token": "012"}}]


@pytest.mark.parametrize("mine", ["*shared", "{<<: *shared}"])
def test_an_alias_gets_lines_of_its_own(tmp_path, mine):
    first = "users:\n- name: other\n  user: &shared\n    token: t\n- name: me\n  user:"
    assert edited(tmp_path / "config", f"{first} {mine}\n".encode()).decode() == f"{first}\n  {LINES}"


def test_an_anchor_that_others_use_is_not_changed(tmp_path):
    with pytest.raises(Failure, match="without changing other entries"):
        edited(tmp_path / "config", b"users:\n- name: me\n  user: &a\n    token: t\n- name: other\n  user: *a\n")


@pytest.fixture
def pending(tmp_path):
    (tmp_path / "real").write_text("kind: Config\n")
    (tmp_path / "link").symlink_to("real")
    made = KubeconfigEdit(tmp_path / "link")
    made.add("user", "me", {})
    return made


def test_the_link_the_mode_and_the_owner_stay(tmp_path, pending):
    real = tmp_path / "real"
    real.chmod(0o640)
    owner = (1234, 4321) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(real, *owner)
    pending.save()
    assert pending.file.is_symlink() and "name: me" in real.read_text()
    assert (real.stat().st_mode & 0o777, real.stat().st_uid, real.stat().st_gid) == (0o640, *owner)
    assert sorted(os.listdir(tmp_path)) == ["link", "real"]


@pytest.mark.parametrize("lock", ["link.lock", "real.lock"])
def test_kubectls_lock_is_respected(tmp_path, pending, lock, monkeypatch):
    monkeypatch.setattr(edit, "_LOCK_SECONDS", 0.05)
    (tmp_path / lock).touch()
    with pytest.raises(Failure, match="another program is writing"):
        pending.save()
    assert pending.file.read_text() == "kind: Config\n"
    assert sorted(os.listdir(tmp_path)) == sorted(["link", "real", lock])


def test_a_change_made_meanwhile_is_not_lost(pending):
    pending.file.write_text("current-context: new\n")
    with pytest.raises(Failure, match="changed meanwhile"):
        pending.save()
    assert pending.file.read_text() == "current-context: new\n"


def test_a_null_item_among_the_users_is_passed_over(tmp_path):
    before = "users:\n- null\n- name: me\n  user:"
    assert edited(tmp_path / "config", f"{before}\n    token: t\n".encode()).decode() == f"{before}\n  {LINES}"
