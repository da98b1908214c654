"""Cross-matching and regions of the sky."""
