"""The facts of a result of format version 1, which recorded them only in its summary."""
