# An image's condition, each score from 0 (fine) to 1 (bad).
float32 blur
float32 exposure
float32 occlusion
float32 distance
float32 brightness  # mean grey level, from 0 to 1; it tells too dark from too bright
