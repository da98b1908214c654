"""Forecasts for 21 cm observations: which galaxies to observe and for how long, and what a stack of spectra will show.

Both `plan` and `stack` start from `instruments` (noise, clock time and detection), `observability` (which galaxies an
instrument can observe) and `fields` (an array's primary beam).

`plan` states its problem in `targets`. `single_targets` solves it for a dish, and `field_search`, with `mosaics`, for
an array. `programme` asks either of them about any budget, `yields` puts an interval on the number of detections, and
`plan_table` and `proposal` present the answer.

`stack` runs `stack_galaxies`, `stack_neighbours`, `stack_sums` and `stack_findings`, in that order.
"""
