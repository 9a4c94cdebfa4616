"""Small models with the files of SpeechBrain's two published SLU models, which SpeechBrain itself builds and loads."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import sentencepiece
import torch
from hyperpyyaml import load_hyperpyyaml

from tests.nn.speechbrain_reference import (
    RNN,
    EndToEndSLU,
    Fbank,
    InputNormalization,
    Pretrained,
    build_speechbrain_crdnn,
)
from tests.utils.audio import generate_sine_wave, generate_white_noise

# The last one is so quiet that the epsilon of the waveform normalization takes effect.
WAVEFORMS = [generate_sine_wave(300, 0.5), generate_white_noise(0.8), 0.003 * generate_sine_wave(2500, 0.6)]
FSC_TARGETS = [
    f'{{"action:" "{action}"| "object": "{item}"| "location": "{location}"}}'
    for action, item, location in [
        ("activate", "lights", "none"),
        ("change language", "none", "none"),
        ("decrease", "heat", "kitchen"),
    ]
]
SLURP_TARGETS = [
    str({"scenario": scenario, "action": action, "entities": entities}).replace(",", "|")
    for scenario, action, entities in [
        ("iot", "hue_lightdim", [{"type": "device_type", "filler": "ann's lamp"}]),
        ("iot", "hue_lightdim", []),
        ("alarm", "set", [{"type": "time", "filler": "six"}]),
    ]
]

DECODER_YAML = """
sample_rate: 16000
dec_neurons: 32
bos_index: 0
eos_index: 0
min_decode_ratio: 0.0
max_decode_ratio: 10.0
slu_beam_size: 80
eos_threshold: 1.5
temperature: 1.25
output_emb: !new:speechbrain.nnet.embedding.Embedding
    num_embeddings: !ref <output_neurons>
    embedding_dim: 16
dec: !new:speechbrain.nnet.RNN.AttentionalRNNDecoder
    enc_dim: !ref <encoder_dim>
    input_size: 16
    rnn_type: !ref <rnn_type>
    attn_type: !ref <attn_type>
    hidden_size: !ref <dec_neurons>
    attn_dim: 12
    num_layers: 3
    scaling: 1.0
seq_lin: !new:speechbrain.nnet.linear.Linear
    input_size: !ref <dec_neurons>
    n_neurons: !ref <output_neurons>
tokenizer: !new:sentencepiece.SentencePieceProcessor
beam_searcher: !new:speechbrain.decoders.S2SRNNBeamSearcher
    embedding: !ref <output_emb>
    decoder: !ref <dec>
    linear: !ref <seq_lin>
    bos_index: !ref <bos_index>
    eos_index: !ref <eos_index>
    min_decode_ratio: !ref <min_decode_ratio>
    max_decode_ratio: !ref <max_decode_ratio>
    beam_size: !ref <slu_beam_size>
    eos_threshold: !ref <eos_threshold>
    temperature: !ref <temperature>
    using_max_attn_shift: False
    max_attn_shift: 30
"""
FSC_YAML = f"""
asr_model_source: ASR_SOURCE
output_neurons: 51
encoder_dim: 8
rnn_type: gru
attn_type: keyvalue
slu_enc: !new:speechbrain.nnet.containers.Sequential
    input_shape: [null, null, 10]
    lstm: !new:speechbrain.nnet.RNN.LSTM
        input_size: 10
        bidirectional: True
        hidden_size: !ref <encoder_dim>
        num_layers: 2
    linear: !new:speechbrain.nnet.linear.Linear
        input_size: 16
        n_neurons: !ref <encoder_dim>
{DECODER_YAML}
model: !new:torch.nn.ModuleList
    - [!ref <slu_enc>, !ref <output_emb>, !ref <dec>, !ref <seq_lin>]
modules:
    slu_enc: !ref <slu_enc>
    beam_searcher: !ref <beam_searcher>
pretrainer: !new:speechbrain.utils.parameter_transfer.Pretrainer
    loadables:
        model: !ref <model>
        tokenizer: !ref <tokenizer>
"""
SLURP_YAML = f"""
wav2vec2_hub: BASE_SOURCE
output_neurons: 58
encoder_dim: 32
rnn_type: lstm
attn_type: content
hubert: !new:speechbrain.integrations.huggingface.wav2vec2.Wav2Vec2
    source: !ref <wav2vec2_hub>
    output_norm: True
    freeze: True
    save_path: wav2vec2_checkpoint
{DECODER_YAML}
model: !new:torch.nn.ModuleList
    - [!ref <output_emb>, !ref <dec>, !ref <seq_lin>]
modules:
    hubert: !ref <hubert>
    beam_searcher: !ref <beam_searcher>
pretrainer: !new:speechbrain.utils.parameter_transfer.Pretrainer
    loadables:
        hubert: !ref <hubert>
        model: !ref <model>
        tokenizer: !ref <tokenizer>
    paths:
        tokenizer: DIRECTORY/tokenizer_58_unigram.model
"""
ASR_YAML = """
normalizer: !new:speechbrain.processing.features.InputNormalization
    norm_type: global
enc: !apply:tests.nn.speechbrain_reference.build_speechbrain_crdnn [!name:speechbrain.nnet.RNN.LSTM , 4]
encoder: !new:speechbrain.nnet.containers.LengthsCapableSequential
    compute_features: !new:speechbrain.lobes.features.Fbank
    normalize: !ref <normalizer>
    model: !ref <enc>
tokenizer: null
modules:
    encoder: !ref <encoder>
    decoder: !new:torch.nn.Identity
pretrainer: !new:speechbrain.utils.parameter_transfer.Pretrainer
    loadables:
        normalizer: !ref <normalizer>
        asr: !new:torch.nn.ModuleList [[!ref <enc>]]
"""


class ReferenceModel(NamedTuple):
    directory: Path
    source_directory: Path  # the second repository: the ASR model, or HuBERT's base model
    hparams: Any  # the modules as SpeechBrain loads them from `directory`
    encode_waveform: Callable  # SpeechBrain's, from (samples,) to (1, frames, features)


def write_fsc_model(root):
    directory = root / "fsc"
    asr_directory = root / "asr"
    _write_text(asr_directory / "hyperparams.yaml", ASR_YAML)
    normalizer = InputNormalization()
    fbanks = normalizer(torch.cat([Fbank()(torch.from_numpy(waveform)[None]) for waveform in WAVEFORMS], dim=1))
    normalizer._save(asr_directory / "normalizer.ckpt")
    crdnn = build_speechbrain_crdnn(RNN.LSTM, time_pool=4)
    for module in crdnn.modules():  # with statistics of other data, the waveforms' features are barely separable
        if isinstance(module, torch.nn.BatchNorm1d):
            module.train().momentum = 1.0
    crdnn(fbanks)
    torch.save(torch.nn.ModuleList([crdnn]).state_dict(), asr_directory / "asr.ckpt")

    hparams = _write_hyperparameters(directory, FSC_YAML.replace("ASR_SOURCE", str(asr_directory)))
    _write_text(directory / "config.json", '{"speechbrain_interface": "EndToEndSLU"}')
    _train_tokenizer(directory / "tokenizer.ckpt", FSC_TARGETS, hparams["output_neurons"])
    torch.save(hparams["model"].state_dict(), directory / "model.ckpt")
    model = EndToEndSLU.from_hparams(str(directory))
    features = [model.asr_model.encode_batch(torch.from_numpy(waveform)[None], torch.ones(1)) for waveform in WAVEFORMS]
    _train_decoder(directory, model.hparams, model.mods.slu_enc, features, FSC_TARGETS)
    return ReferenceModel(
        directory, asr_directory, model.hparams, lambda waveform: model.encode_batch(waveform[None], torch.ones(1))
    )


def write_slurp_model(root, base_directory):
    directory = root / "slurp"
    text = SLURP_YAML.replace("BASE_SOURCE", str(base_directory)).replace("DIRECTORY", str(directory))
    hparams = _write_hyperparameters(directory, text)
    _train_tokenizer(directory / "tokenizer_58_unigram.model", SLURP_TARGETS, hparams["output_neurons"])
    torch.save(hparams["model"].state_dict(), directory / "model.ckpt")
    # The weights differ from the base model's, and have the names of weight normalization before torch 2.1.
    state = {}
    for name, weight in hparams["hubert"].state_dict().items():
        name = name.replace("parametrizations.weight.original0", "weight_g")
        state[name.replace("parametrizations.weight.original1", "weight_v")] = weight + 0.02 * torch.randn_like(weight)
    torch.save(state, directory / "hubert.ckpt")
    model = Pretrained.from_hparams(str(directory))
    features = [model.mods.hubert(torch.from_numpy(waveform)[None]) for waveform in WAVEFORMS]
    _train_decoder(directory, model.hparams, torch.nn.Identity(), features, SLURP_TARGETS)
    return ReferenceModel(directory, base_directory, model.hparams, lambda waveform: model.mods.hubert(waveform[None]))


def _write_text(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)


def _write_hyperparameters(directory, text):
    _write_text(directory / "hyperparams.yaml", text)
    torch.manual_seed(0)
    return load_hyperpyyaml(text)


def _train_tokenizer(path, targets, piece_count):
    """Its pieces are words, so that the targets are short. Rare words fill the vocabulary."""
    model_buffer = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(2 * targets + [f"word{index}" for index in range(piece_count)]),
        model_writer=model_buffer,
        model_type="word",
        vocab_size=piece_count,
        character_coverage=1.0,
        bos_id=-1,
        eos_id=-1,
        num_threads=1,
        minloglevel=2,
    )
    path.write_bytes(model_buffer.getvalue())


def _train_decoder(directory, hparams, encoder, features, targets):
    """Train SpeechBrain's modules to map each of `features` (1, frames, size) to its target, and save them."""
    frame_count = min(frames.shape[1] for frames in features)
    inputs = torch.cat([frames[:, :frame_count] for frames in features]).detach()
    sequences = [torch.tensor([0, *hparams.tokenizer.encode(target), 0]) for target in targets]
    tokens = torch.nn.utils.rnn.pad_sequence(sequences, batch_first=True, padding_value=-100)
    optimizer = torch.optim.Adam(hparams.model.requires_grad_().parameters(), lr=0.02)
    for _ in range(70):
        hidden, _ = hparams.dec(
            hparams.output_emb(tokens[:, :-1].clamp(min=0)), encoder(inputs), torch.ones(len(inputs))
        )
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(hparams.seq_lin(hidden).mT, tokens[:, 1:], label_smoothing=0.1).backward()
        optimizer.step()
    torch.save(hparams.model.requires_grad_(False).state_dict(), directory / "model.ckpt")
