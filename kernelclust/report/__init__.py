"""report.html: one file, with no script and no link out, for colleagues who will not run anything."""
