"""The paper's configuration and experiments."""
