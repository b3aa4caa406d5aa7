"""The long-running process: stream workers and the HTTP server."""
