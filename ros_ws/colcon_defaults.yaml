# `colcon build` in this folder builds the checkout itself, so there is no second copy of the code.
build:
  paths: [".."]
  base-paths: ["src"]
