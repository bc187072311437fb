"""Checkpoint to ONNX. Needs the extra `export` and runs in a process of its own."""
