"""Payload formats: the bytes of one message in, batches out. Any format on any transport."""
