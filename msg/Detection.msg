# One object. The box is x1, y1, x2, y2 in the source image's pixels.
string label
float32 score
float32[4] box
