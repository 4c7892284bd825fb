"""The store in PostgreSQL, for several gateways. It is imported only if the config has a URL."""
