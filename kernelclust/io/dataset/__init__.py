"""From several files to one data set of matched samples."""
