"""Comparing a model with HI data: scores, HI deficiency, and training that is tested on held-out galaxies."""
