"""The user's tables as checked and matched views, and the resources that a fit may use."""
