"""Images, texts and tensors: from raw rows to the frozen features that a head is fitted on."""
