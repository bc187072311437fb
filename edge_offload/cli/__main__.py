"""`python -m edge_offload.cli`, which is how one command starts another."""

from edge_offload.cli.main import main

main()
