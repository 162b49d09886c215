"""The steps of AutoCluster: weigh the views, fill their gaps, build graphs, combine their embeddings."""
