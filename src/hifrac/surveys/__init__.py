"""Each public survey: where it comes from, how it reads and what it could detect."""
