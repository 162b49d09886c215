"""The template that the estimators share."""
