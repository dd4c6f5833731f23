"""Read an admission refusal: its engine, its rule and the fields that it names."""
