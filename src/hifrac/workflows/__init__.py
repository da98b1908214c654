"""One module a job. The package exports these lazily."""
