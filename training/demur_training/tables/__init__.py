"""From a raw table to a schema, targets and splits."""
