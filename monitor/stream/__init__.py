"""The stream runner: one ordered log in, verdicts and alerts out."""
