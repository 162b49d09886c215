"""The algorithms, written against the protocols alone."""
