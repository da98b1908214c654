"""The distribution type, the likelihood, the networks, their training and the model file."""
