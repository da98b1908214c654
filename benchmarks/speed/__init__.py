"""Time and memory of each feature, beside its peers."""
