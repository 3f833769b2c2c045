"""The types of the manifest, of requests and of responses."""
