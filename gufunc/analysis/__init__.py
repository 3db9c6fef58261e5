"""What is true of a kernel: ranges, live variables, dependences, folds, and a verdict on each loop."""
