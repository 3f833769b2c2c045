"""Score a file, without a server."""
