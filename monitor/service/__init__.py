"""The daemon: configuration, HTTP and metrics."""
