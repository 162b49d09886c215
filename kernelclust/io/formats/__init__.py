"""One reader for each file format, and what the readers of text and cells share."""
