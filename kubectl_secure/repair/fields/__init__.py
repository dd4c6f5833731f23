"""One file a kind of fault. Each repair yields the moves worth trying, best first. The server says which is right."""
