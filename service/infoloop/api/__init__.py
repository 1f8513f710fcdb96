"""The HTTP and WebSocket interface: thin routes over `infoloop.runtime`."""
