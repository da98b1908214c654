"""From a catalogue's measurements to the physical properties of its galaxies. Start at `features.derive`."""
