"""The built-in parts, which are registered as a plugin's are."""
