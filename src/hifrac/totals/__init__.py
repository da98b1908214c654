"""Totals of HI over a population. `posterior` and `draws` serve `plan` and `stack` too; `census` joins the rest."""
