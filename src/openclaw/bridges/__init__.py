"""One module for each chat network. A bridge is a client of the gateway, in its own process."""
