# Between nodes: the router can take the frame that follows.
uint64 next_index
