"""The fitted model, the one function that fits it, and its file."""
