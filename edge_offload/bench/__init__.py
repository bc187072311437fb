"""Speed, memory and behaviour under faults, measured on this machine."""
