"""One parser an engine. Each takes one refusal or warning, and returns nothing if it is not that engine's."""
