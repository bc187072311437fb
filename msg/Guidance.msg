# How far one frame's answer can be trusted, and what would improve the next one.
uint8 NONE=0
uint8 MORE_LIGHT=1
uint8 LESS_LIGHT=2
uint8 SLOW_DOWN=3
uint8 MOVE_CLOSER=4
uint8 CLEAR_LENS=5

std_msgs/Header header  # the source image's
string tier  # id, top_k or guidance
uint8 code
string text  # the code as a sentence; empty for NONE
