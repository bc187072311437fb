# The answer for one frame. Empty arrays mean that a model looked and found nothing.
std_msgs/Header header  # the source image's
uint64 index
string route  # local, cloud or fallback
Detection[] detections  # task detect, best first
ClassScore[] classes  # task classify, best first
