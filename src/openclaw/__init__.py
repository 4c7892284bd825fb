"""The session layer of the OpenClaw assistant gateway."""

__version__ = "0.1.0"
