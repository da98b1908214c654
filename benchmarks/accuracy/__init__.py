"""How well the shipped recipe does on galaxies and surveys that it never saw."""
