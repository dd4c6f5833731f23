"""The sources of credentials. `base.py` says what a source is, and `table.py` lists them."""
