"""The TOML schemas of tasks, methods and experiments, and their look-up."""
