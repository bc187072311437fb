# Between nodes: a decoded frame. Nodes in one process pass a handle instead of the arrays.
uint32 width
uint32 height
uint64 handle
uint8[] bgr
uint8[] encoded  # the file that the frame came as, if it came compressed
