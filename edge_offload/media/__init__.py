"""Bags, videos, folders and image encodings."""
