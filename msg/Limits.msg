# What one request may hold. 0 is no limit.
uint32 max_request_bytes
uint32 patch_budget
string composer
float64 sage_k
