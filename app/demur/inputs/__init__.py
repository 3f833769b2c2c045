"""Files and raw rows to tensors. Training and serving share all of it."""
