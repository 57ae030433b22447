"""Each kind of thing that can be audited, opened as an Environment."""
