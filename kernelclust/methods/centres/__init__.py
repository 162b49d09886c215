"""The methods that group samples around centres: kernel k-means, MVKKM, MVSpec and SimpleMKKM."""
