"""Images and texts: the DAPPr paper's MNIST results, intents, and unseen classes."""
