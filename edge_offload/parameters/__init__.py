"""Every parameter, written once, and the ways in which people give values."""
