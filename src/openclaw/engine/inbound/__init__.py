"""Messages from bridges and clients, and the slash commands in them."""
