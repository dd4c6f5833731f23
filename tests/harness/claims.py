"""A file on a claim, to see whether starting a pod changes it."""

import os

UNTOUCHED = (0o640, 999, 999)


def private_file(namespace):
    path = namespace.local_volume("data") / "file"
    path.write_text("kept\n")
    path.chmod(UNTOUCHED[0])
    os.chown(path, 999, 999)
    return path


def state(path):
    status = path.stat()
    return status.st_mode & 0o7777, status.st_uid, status.st_gid
