"""The columns of a table: what each holds, and how it becomes numbers."""
