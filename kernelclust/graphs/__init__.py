"""Neighbour graphs, cuts, communities, k-means and tests of structure, which every layer above shares."""
