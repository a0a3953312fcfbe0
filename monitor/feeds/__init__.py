"""Transports and payload formats: bytes in, rows out."""
