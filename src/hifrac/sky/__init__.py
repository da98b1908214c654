"""Positions on the sky, cross-matching, HEALPix regions, and the maps of dust and of galaxy groups."""
