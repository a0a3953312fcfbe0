"""The same scorers, placed on a Ray cluster. Nothing else imports Ray."""
