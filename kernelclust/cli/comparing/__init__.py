"""`kernelclust compare`."""
