"""What the clusters are, in the units of the user's tables."""
