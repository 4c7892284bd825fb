"""Where sessions are kept: one contract, its implementations, and packs."""
