"""Check what was built: audit its binaries, run its smoke test, and explain failures."""
