"""What a table's columns mean: the inputs that we read, and the outputs that we add."""
