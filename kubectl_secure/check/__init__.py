"""`check` and `fix`.

run.py takes the options of `check` and returns a Report. A workload is judged in one of three ways: offline.py, by
schema/ and Pod Security; online.py, by the dry-runs of dry_run.py; or live.py, as it runs in a cluster.
level_check.py adds a Pod Security level to the last two. findings.py decides what is reported and the exit code,
output/ prints it, and fix/ edits the files.
"""
