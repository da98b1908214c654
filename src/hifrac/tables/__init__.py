"""Files and in-memory tables to and from Arrow, and each catalogue's column conventions."""
