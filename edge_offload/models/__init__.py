"""Model adapters, their export to ONNX, and the cache."""
