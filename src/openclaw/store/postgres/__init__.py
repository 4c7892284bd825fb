"""The store in PostgreSQL, for several gateways. Only a URL in the config imports this."""
