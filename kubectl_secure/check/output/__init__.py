"""Print a Report as text, JSON or SARIF."""
