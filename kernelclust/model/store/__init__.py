"""The model file: its archive, the tags of what it holds, and the migrations from earlier formats."""
