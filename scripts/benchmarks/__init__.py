"""The groups of rows that scripts/benchmark prints."""
