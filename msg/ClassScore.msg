# One class of the whole image. `index` is its place in the model's labels.
string label
int32 index
float32 score
