"""One step of an agent is traced in torch, and written as numpy code or as ONNX."""
