"""The layers of the encoders and decoders, with all the CPU and GPU fast paths.

attention.py has the attention of the RNN decoder (content-based, location-aware and key-value), and
multi_head_attention.py that of the Transformer and the Conformer.
"""
