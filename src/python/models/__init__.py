"""Small, real trainers for the images to ship and the stacks to be tested with."""
