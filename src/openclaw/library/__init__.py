"""The Python API. Its public names are those of `openclaw` itself, and `agents.OpenClawSession`."""
