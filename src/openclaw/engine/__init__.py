"""The write path: every rule about changing a session, and the batches that commit changes."""
