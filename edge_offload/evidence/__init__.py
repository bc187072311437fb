"""What goes on the wire: patch selectors, composers and the payload."""
