"""The CUDA backend, beside the CPU, plain ONNX Runtime and mosec with eager torch."""
