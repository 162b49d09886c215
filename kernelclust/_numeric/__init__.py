"""Private array helpers that every layer may use."""
