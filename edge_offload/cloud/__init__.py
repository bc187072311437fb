"""Client and server of the Open Inference Protocol."""
