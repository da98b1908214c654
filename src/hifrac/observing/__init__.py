"""Telescopes, follow-up plans and population sums."""
