"""ONNX Runtime sessions, and the devices that they run on."""
