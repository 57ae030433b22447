"""Source in, wheel out."""
