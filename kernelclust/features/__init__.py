"""The fitted steps between the user's views and a method: prepare, denoise, weigh and impute."""
