"""Data sets: images, with or without labels."""
