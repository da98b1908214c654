"""The public functions, one module for each command. `hifrac` imports each only when it is first used."""
