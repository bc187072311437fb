# Between nodes: the router asks composer for a request.
uint64 ticket
Frame frame
bool has_local
Answer local
Limits limits
int64 deadline_ns  # on the monotonic clock
