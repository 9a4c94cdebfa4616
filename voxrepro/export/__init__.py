"""Export of a model, with its features and its search, to one ONNX file. runtime/onnx_recognizer.py runs that file.

search_graph.py     traces the recognizer's own code as a prologue and a step, which loop.py joins in one graph
tracing.py          torch.onnx, with the translations in operators.py and the plain layers in layers.py
quantization.py     int8 weights
validation.py       the comparison with the torch model, which selects what stays in float
onnx_file.py        the content of the file, with the metadata and the token labels of labels.py
"""
