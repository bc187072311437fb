# Between nodes: a frame's end, before `output` filters it and picks its tier.
Result result
RoutingDecision decision  # its policy is empty for a frame that was never judged
Findings findings
Findings local  # the local answer, when the server's replaced it
Pixels pixels  # only while `output` has a use for them
