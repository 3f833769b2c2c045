"""The models in service, and the batching of their requests."""
