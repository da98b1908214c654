"""The command line. Each command takes its options and its help from a function in `workflows`."""
