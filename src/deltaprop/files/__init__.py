"""Reading and writing: tables, the model file and ONNX."""
