"""From users' arrays and frames to checked, aligned, scaled views, and on to basis kernels."""
