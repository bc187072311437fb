"""The `edge-offload` command."""
