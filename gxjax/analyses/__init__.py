"""One labelled workflow for each command: a Matrix and options in, a Result out."""
