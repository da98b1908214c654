"""One module a file format: each reads to, or writes from, Arrow batches."""
