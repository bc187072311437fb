# Milliseconds that one frame spent in each stage; 0 where the stage did not run.
float32 quality
float32 estimator
float32 local
float32 compose
float32 server  # the round trip
