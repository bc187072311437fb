"""Training the estimators, and playing frames through the router without ROS."""
