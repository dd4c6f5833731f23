"""One record for each field that a refusal can be about. `table.py` lists them all."""
