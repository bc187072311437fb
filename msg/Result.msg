# How one frame ended. Every frame that enters has exactly one, in frame order.
std_msgs/Header header  # the source image's
uint64 index
string file  # for image folders
uint32 width
uint32 height
string route  # local, cloud, fallback, dropped or error
string reason  # why it fell back, was dropped, failed, or could not be offloaded
bool offloaded  # a request was sent
bool weak_ran  # the local model ran
bool disturbed  # the link or the clock decided, so a second replay may differ
float64 budget
uint32 uplink_bytes
uint32 patches
string evidence  # the composer that made the request
string recipe  # the local model's preprocessing
float32 latency_ms
Stages stages
Quality quality
string tier  # id, top_k or guidance
uint8 guidance_code  # one of Guidance's constants
string guidance
Detection[] detections
ClassScore[] classes
