"""One frozen dataclass for each command. Keywords, flags, config keys and docs follow from it."""
