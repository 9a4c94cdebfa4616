"""The decoders, which predict tokens from encoded frames. base.py has their interface."""

from typing import Annotated

from pydantic import Field

from voxrepro.nn.decoders.attention_rnn import AttentionRNNConfig
from voxrepro.nn.decoders.tagger import TaggerConfig
from voxrepro.nn.decoders.transducer import TransducerConfig
from voxrepro.nn.decoders.transformer import TransformerConfig

DecoderConfig = Annotated[
    AttentionRNNConfig | TaggerConfig | TransducerConfig | TransformerConfig, Field(discriminator="kind")
]
