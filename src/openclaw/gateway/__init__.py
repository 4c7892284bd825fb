"""The gateway: one port for the WebSocket protocol and HTTP."""
