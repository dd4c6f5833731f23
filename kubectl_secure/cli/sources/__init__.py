"""One file a source: its flags. Each `command` returns the source that they describe."""
