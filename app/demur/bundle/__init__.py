"""Read, verify and write bundles: the folders that hold a model."""
