"""Where alerts go: one file for each type of destination."""
