# Why one frame was or was not chosen for the server.
std_msgs/Header header  # the source image's
uint64 index
bool offload
bool skipped_local  # decided without the local pass
string policy
string estimator  # empty when none was asked
float64 score  # NaN when no estimator was asked
float64 threshold  # the score needed; -inf or inf when the budget left no choice
float64 budget
float64 credit  # offloads saved up after this frame, at most `burst`
Limits limits
string reason
