"""From catalogue columns to physical quantities."""
