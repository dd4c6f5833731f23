"""A parser for each engine. It takes one refusal or warning, and returns nothing if that is another engine's."""
