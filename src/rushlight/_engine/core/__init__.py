"""Element types, layouts and errors: the vocabulary of every other layer."""
