"""OpenID Connect. `source` chooses among the grants, each of which is one file, and loads them only to use them."""
