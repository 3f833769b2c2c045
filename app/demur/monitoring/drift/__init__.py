"""Sequential tests of whether traffic has left what a model knows."""
