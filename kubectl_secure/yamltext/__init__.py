"""Load YAML and JSON with their lines, edit the text in place, and replace a file safely."""
