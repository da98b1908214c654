"""Each catalogue's own column names, and how they map onto our inputs and our common scale.

A convention is a function from a `Header` to formulas by input name, empty if the table is not its kind.
"""
