"""Write YAML and JSON, change one part of such a text, and replace the file that holds it."""
