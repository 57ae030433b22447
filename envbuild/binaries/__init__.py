"""Turn files into facts. Nothing here judges them, and nothing is run."""
