"""The SpeechBrain runner: the modules of its package, assembled as in its recipes.

The "shipped" baseline runs in fp32. The "tuned" baseline has voxrepro's autocast precision, cuDNN attention disabled
as in voxrepro, and glibc set to retain freed memory. The suffix "_jit" compiles the encoder's backbone to TorchScript.
"""

import io
import random
import statistics
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from itertools import batched
from pathlib import Path
from typing import Any, NamedTuple

import sentencepiece
import soundfile
import torch
from speechbrain.augment import augmenter, time_domain
from speechbrain.augment.freq_domain import SpectrogramDrop, Warping
from speechbrain.decoders import S2SRNNBeamSearcher, scorer
from speechbrain.lobes.features import Fbank
from speechbrain.lobes.models.convolution import ConvolutionFrontEnd
from speechbrain.lobes.models.CRDNN import CRDNN
from speechbrain.lobes.models.transformer.TransformerASR import TransformerASR
from speechbrain.lobes.models.VanillaNN import VanillaNN
from speechbrain.nnet import RNN, embedding, linear, losses
from speechbrain.processing.features import InputNormalization
from torch import Tensor, nn

from benchmarks.timing import measure_median_seconds
from benchmarks.versus.cases import (
    DEVICE,
    IS_GPU,
    Case,
    Metrics,
    count_operators,
    estimate_epoch_seconds,
    get_median_index,
)
from benchmarks.versus.corpus import PHONE_COUNT
from voxrepro.data.manifest import Utterance
from voxrepro.datasets.bucketing import build_length_buckets
from voxrepro.nn.core.device import enable_autocast, resolve_dtype
from voxrepro.nn.core.padded import pad_sequences

_BLANK_INDEX = 0
_BOS_INDEX = 1
_EOS_INDEX = 2
_SPECIAL_TOKEN_COUNT = 3
_TEXT_VOCAB_SIZE = 1000  # of the input of slurp_nlu
_EMBEDDING_DIM = 128
_BATCH_SIZES = {
    "slurp_nlu": 16,
    "slurp_direct": 16,
    "slurp_hubert": 6,
    "timit_crdnn": 8,
    "timit_wav2vec2": 8,
    "swbd_crdnn": 10,
}
_ENCODER_DIMS = {
    "slurp_nlu": 256,
    "slurp_direct": 256,
    "slurp_hubert": 768,
    "timit_crdnn": 512,
    "timit_wav2vec2": 1024,
    "swbd_crdnn": 512,
}


class _Training(NamedTuple):
    run_step: Callable[[int], None]  # takes the step's index in the epoch
    step_sizes: list[int]  # padded input samples, or padded target tokens if the input is text
    model: nn.Module


def measure_training(case: Case, data_directory: Path, baseline: str) -> Metrics:
    training = _build_training(case, data_directory, baseline)
    epoch_seconds = estimate_epoch_seconds(training.step_sizes, case.cpu_step_count, training.run_step)
    return {"utterances_a_second": len(case.utterances) / epoch_seconds}


@torch.inference_mode()
def measure_search(case: Case, baseline: str) -> Metrics:
    """Return the throughput of beam search, run for the mean target length. A real search runs to the maximum."""
    run_search, step_count, _ = _build_search(case)
    with _enable_baseline_autocast(baseline):
        run_search(step_count if IS_GPU else 2)  # warm-up
        seconds = measure_median_seconds(lambda: run_search(step_count))
    return {"utterances_a_second": case.decode_batch_size / seconds}


def count_step_operators(case: Case, data_directory: Path) -> Metrics:
    """Return the operator counts of a search step or a training step of the "shipped" baseline."""
    if case.is_decoding:
        with torch.no_grad():
            run_search, step_count, device_tensors = _build_search(case)
            return count_operators(lambda: run_search(step_count), device_tensors, step_count)
    run_step, step_sizes, model = _build_training(case, data_directory, "shipped")
    run_step(step_sizes.index(min(step_sizes)))  # creates the optimizer's state
    device_tensors = list(model.state_dict(keep_vars=True).values())
    return count_operators(lambda: run_step(get_median_index(step_sizes)), device_tensors)


def _build_training(case: Case, data_directory: Path, baseline: str) -> _Training:
    recipe = case.recipe
    utterances = case.utterances
    targets, vocab_size = _encode_targets(recipe, utterances)
    model: Any
    if recipe == "swbd_conformer":
        model = _Conformer(vocab_size)
    else:
        model = _RNNEncoderDecoder(recipe, data_directory, vocab_size)
    model.to(DEVICE)
    if baseline.endswith("jit"):
        model.encoder.backbone = torch.jit.script(model.encoder.backbone)  # type: ignore[attr-defined]
    is_text = recipe == "slurp_nlu"
    waveform_augmenter = None if is_text else _build_augmenter(recipe, data_directory).to(DEVICE)
    trainable_parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer: torch.optim.Optimizer
    if recipe == "swbd_crdnn":
        optimizer = torch.optim.Adadelta(trainable_parameters, lr=1.0, rho=0.95, eps=1e-8)
    else:
        optimizer = torch.optim.Adam(trainable_parameters, lr=1e-4)
    if is_text:
        inputs = _encode_subwords([utterance.text for utterance in utterances], _TEXT_VOCAB_SIZE)
    else:
        sample_counts = [int(utterance.seconds * _get_sample_rate(recipe)) for utterance in utterances]
        noise = 0.1 * torch.randn(max(sample_counts))
        inputs = [noise[:sample_count] for sample_count in sample_counts]
    settings = case.settings
    ctc_weight = settings["model"].get("ctc_weight", 0)
    steps = list(batched(_build_batches(case, list(map(len, inputs))), settings["train"]["accumulate"]))

    def run_step(step_index: int) -> None:
        for batch in steps[step_index]:
            padded_inputs, input_lengths = _collate_batch([inputs[index] for index in batch])
            padded_targets, target_lengths = _collate_batch([targets[index] for index in batch])
            if waveform_augmenter:  # outside autocast, under which its resampler fails on a GPU
                padded_inputs, input_lengths = waveform_augmenter(padded_inputs, input_lengths)
                padded_targets = waveform_augmenter.replicate_labels(padded_targets)
                target_lengths = waveform_augmenter.replicate_labels(target_lengths)
            with _enable_baseline_autocast(baseline):
                loss = _compute_loss(model, padded_inputs, input_lengths, padded_targets, target_lengths, ctc_weight)
            assert loss.isfinite()
            loss.backward()
        nn.utils.clip_grad_norm_(trainable_parameters, 5)
        optimizer.step()
        optimizer.zero_grad()

    costs = list(map(len, targets if is_text else inputs))
    step_sizes = [sum(len(batch) * max(costs[index] for index in batch) for batch in step) for step in steps]
    return _Training(run_step, step_sizes, model)


def _build_batches(case: Case, input_lengths: list[int]) -> list[list[int]]:
    """Return the utterance indices of each batch. SpeechBrain's SLURP recipes shuffle; the others sort by length."""
    if case.recipe == "swbd_conformer":  # its dynamic batching is equivalent to voxrepro's
        durations = [utterance.seconds for utterance in case.utterances]
        return build_length_buckets(durations, case.settings["train"]["batch_seconds"])
    indices = sorted(range(len(input_lengths)), key=lambda index: input_lengths[index])
    if case.recipe.startswith("slurp"):
        random.Random(0).shuffle(indices)
    return list(map(list, batched(indices, _BATCH_SIZES[case.recipe])))


def _build_search(case: Case) -> tuple[Callable[[int], object], int, list[Tensor]]:
    """Return a function that searches for a given step count, the mean target length, and the tensors that it reads."""
    targets, vocab_size = _encode_targets(case.recipe, case.utterances)
    utterances = case.select_decode_batch()
    heads = _build_heads(case.recipe, vocab_size).to(DEVICE).eval()
    heads["output"].w.bias[_EOS_INDEX] = -1e4  # so that no hypothesis ends before the last step
    encoder_dim = _ENCODER_DIMS[case.recipe]
    encoded, relative_lengths = _collate_batch(
        [torch.randn(int(utterance.seconds * case.frame_rate), encoder_dim) for utterance in utterances]
    )
    options: dict[str, Any] = {"beam_size": 80, "temperature": 1.25, "eos_threshold": 1.5}
    if case.recipe == "timit_crdnn":
        options = {"beam_size": 16}
    elif case.recipe == "swbd_crdnn":
        scorers = [scorer.CoverageScorer(vocab_size), scorer.CTCScorer(heads["ctc"], _BLANK_INDEX, _EOS_INDEX)]
        joint_scorer = scorer.ScorerBuilder({"coverage": 1.8, "ctc": 0.3}, full_scorers=scorers)
        options |= {"using_max_attn_shift": True, "max_attn_shift": 240, "scorer": joint_scorer}
    modules = [heads[name] for name in ("embedding", "decoder", "output")]
    searcher = S2SRNNBeamSearcher(
        *modules, bos_index=_BOS_INDEX, eos_index=_EOS_INDEX, min_decode_ratio=0, max_decode_ratio=0, **options
    )

    def run_search(step_count: int) -> object:
        searcher.max_decode_ratio = (step_count + 0.5) / encoded.shape[1]
        return searcher(encoded, relative_lengths)

    mean_target_length = round(statistics.mean(len(targets[int(utterance.id)]) for utterance in utterances))
    return run_search, mean_target_length, [encoded, relative_lengths, *heads.parameters()]


class _Conformer(nn.Module):
    """A Conformer encoder and Transformer decoder, with the sizes and rotary embeddings of swbd_conformer's preset."""

    def __init__(self, vocab_size: int) -> None:
        super().__init__()
        self.fbank = Fbank(sample_rate=8000, n_mels=80)
        self.normalizer = InputNormalization()
        augmentations = [SpectrogramDrop(0, 40, 1, 3, dim=1), SpectrogramDrop(0, 27, 2, 2, dim=2), Warping()]
        self.spec_augment = augmenter.Augmenter(min_augmentations=3, max_augmentations=3, augmentations=augmentations)
        self.subsampling = ConvolutionFrontEnd((8, 10, 80), 2, 1, [256] * 2, [3] * 2, [2] * 2, residuals=[False] * 2)
        sizes = {"d_model": 256, "nhead": 4, "num_encoder_layers": 12, "num_decoder_layers": 6, "d_ffn": 2048}
        options = {"encoder_module": "conformer", "attention_type": "RoPEMHA", "normalize_before": True}
        self.transformer = TransformerASR(vocab_size, 20 * 256, activation=nn.GELU, causal=False, **sizes, **options)
        self.heads = nn.ModuleDict({name: linear.Linear(vocab_size, input_size=256) for name in ("output", "ctc")})

    def forward(self, waveforms: Tensor, relative_lengths: Tensor, previous_tokens: Tensor) -> Any:
        features = self.normalizer(self.fbank(waveforms), relative_lengths)
        features = self.spec_augment(features, relative_lengths)[0]
        return self.transformer(self.subsampling(features), previous_tokens, relative_lengths)


class _RNNEncoderDecoder(nn.Module):
    """A recipe's encoder, with an attention RNN decoder."""

    def __init__(self, recipe: str, data_directory: Path, vocab_size: int) -> None:
        super().__init__()
        self.encoder = _Encoder(recipe, data_directory)
        self.heads = _build_heads(recipe, vocab_size)

    def forward(self, inputs: Tensor, relative_lengths: Tensor, previous_tokens: Tensor) -> Any:
        encoded = self.encoder(inputs, relative_lengths)
        decoded = self.heads["decoder"](self.heads["embedding"](previous_tokens), encoded, relative_lengths)[0]
        return encoded, decoded


class _Encoder(nn.Module):
    """A backbone (an embedding, wav2vec2, HuBERT or a CRDNN), and any layers that the recipe adds to it."""

    def __init__(self, recipe: str, data_directory: Path) -> None:
        super().__init__()
        self.recipe = recipe
        save_path = str(data_directory / "speechbrain")
        if recipe == "slurp_nlu":
            self.backbone = embedding.Embedding(_TEXT_VOCAB_SIZE, _EMBEDDING_DIM)
        elif recipe == "timit_wav2vec2":
            from speechbrain.integrations.huggingface.wav2vec2 import Wav2Vec2

            self.backbone = Wav2Vec2(str(data_directory / "wav2vec2"), save_path, output_norm=True, freeze=False)
        elif recipe == "slurp_hubert":
            from speechbrain.integrations.huggingface.hubert import HuBERT

            source = str(data_directory / "hubert")
            self.backbone = HuBERT(source, save_path, output_norm=True, freeze_feature_extractor=True)
        else:
            self.fbank = Fbank(sample_rate=_get_sample_rate(recipe))
            self.normalizer = InputNormalization()
            if recipe == "timit_crdnn":
                options = {"rnn_class": RNN.LiGRU, "rnn_neurons": 512, "time_pooling_size": 2}
            else:
                options = {"rnn_class": RNN.LSTM, "rnn_neurons": 1024, "time_pooling_size": 4}
            self.backbone = CRDNN(input_shape=[None, None, 40], time_pooling=True, rnn_re_init=True, **options)
        if recipe in ("slurp_nlu", "slurp_direct"):
            backbone_dim = _EMBEDDING_DIM if recipe == "slurp_nlu" else 512
            self.lstm = RNN.LSTM(256, input_size=backbone_dim, num_layers=2, bidirectional=True)
            self.projection = linear.Linear(256, input_size=512)
        elif recipe == "timit_wav2vec2":
            self.projection = VanillaNN([None, None, 1024], dnn_blocks=2, dnn_neurons=1024)
        elif recipe == "slurp_hubert":
            self.projection = nn.Identity()
        self.train()
        if recipe == "slurp_direct":
            self.backbone.requires_grad_(False).eval()

    def forward(self, inputs: Tensor, relative_lengths: Tensor) -> Any:
        if self.recipe in ("timit_wav2vec2", "slurp_hubert"):
            return self.projection(self.backbone(inputs, relative_lengths))
        if self.recipe != "slurp_nlu":
            inputs = self.normalizer(self.fbank(inputs), relative_lengths)
        hidden = self.backbone(inputs)
        return self.projection(self.lstm(hidden)[0]) if self.recipe.startswith("slurp") else hidden


def _build_heads(recipe: str, vocab_size: int) -> Any:
    """Return a ModuleDict of the token embedding, the decoder, its output layer and, except for SLURP, a CTC head."""
    encoder_dim = _ENCODER_DIMS[recipe]
    if recipe == "slurp_hubert":
        hidden_size = 512
        options = {"rnn_type": "lstm", "attn_type": "content", "num_layers": 3}
    elif recipe.startswith("slurp"):
        hidden_size = 512
        options = {"rnn_type": "gru", "attn_type": "keyvalue", "num_layers": 3}
    else:
        hidden_size = 1024 if recipe == "swbd_crdnn" else 256
        options = {"rnn_type": "gru", "attn_type": "location", "num_layers": 1, "channels": 10, "kernel_size": 100}
        options["dropout"] = 0.15 if recipe == "swbd_crdnn" else 0.5
    decoder = RNN.AttentionalRNNDecoder(
        hidden_size=hidden_size, attn_dim=hidden_size, enc_dim=encoder_dim, input_size=_EMBEDDING_DIM, **options
    )
    heads = nn.ModuleDict({"embedding": embedding.Embedding(vocab_size, _EMBEDDING_DIM), "decoder": decoder})
    heads["output"] = linear.Linear(vocab_size, input_size=hidden_size)
    if not recipe.startswith("slurp"):
        heads["ctc"] = linear.Linear(vocab_size, input_size=encoder_dim)
    return heads


def _compute_loss(
    model: Any, inputs: Tensor, input_lengths: Tensor, targets: Tensor, target_lengths: Tensor, ctc_weight: float
) -> Any:
    """Return the weighted sum of the decoder's loss and the CTC loss. Both lengths are relative."""
    previous_tokens = nn.functional.pad(targets[:, :-1], (1, 0), value=_BOS_INDEX)
    encoded, decoded = model(inputs, input_lengths, previous_tokens)
    log_probs = model.heads["output"](decoded).log_softmax(dim=-1)
    loss = (1 - ctc_weight) * losses.nll_loss(log_probs, targets, target_lengths, label_smoothing=0.1)
    if ctc_weight:
        ctc_log_probs = model.heads["ctc"](encoded).log_softmax(dim=-1)
        loss += ctc_weight * losses.ctc_loss(ctc_log_probs, targets, input_lengths, target_lengths, _BLANK_INDEX)
    return loss


def _build_augmenter(recipe: str, data_directory: Path) -> Any:
    sample_rate = _get_sample_rate(recipe)
    if recipe == "swbd_conformer":
        return augmenter.Augmenter(augmentations=[time_domain.SpeedPerturb(sample_rate, [90, 100, 110])])
    is_slurp_direct = recipe == "slurp_direct"
    augmentations = [
        time_domain.SpeedPerturb(sample_rate, [90, 95, 105, 110] if is_slurp_direct else [95, 100, 105]),
        time_domain.DropFreq(drop_freq_count_low=1, drop_freq_count_high=3, drop_freq_width=0.05),
        time_domain.DropChunk(1000, 2000, drop_count_low=1, drop_count_high=3 if is_slurp_direct else 5),
    ]
    if recipe in ("slurp_direct", "swbd_crdnn"):
        noise_csv = _write_csv_manifest(data_directory / "noise")
        augmentations.append(time_domain.AddNoise(noise_csv, snr_low=0, snr_high=15, clean_sample_rate=sample_rate))
    if is_slurp_direct:
        augmentations.append(time_domain.AddReverb(_write_csv_manifest(data_directory / "rooms")))
    return augmenter.Augmenter(
        concat_original=not recipe.startswith("timit"),
        augmentations=augmentations,
        min_augmentations=1 if is_slurp_direct else len(augmentations),
        max_augmentations=4 if is_slurp_direct else len(augmentations),
        shuffle_augmentations=is_slurp_direct,
    )


def _write_csv_manifest(audio_directory: Path) -> str:
    """Write SpeechBrain's CSV manifest of the files in `audio_directory`, and return its path."""
    audio_paths = sorted(audio_directory.rglob("*.*"))
    rows = [f"{path.stem},{soundfile.info(path).duration},{path},wav,\n" for path in audio_paths]
    manifest_path = audio_directory.with_suffix(".csv")
    manifest_path.write_text("".join(["ID,duration,wav,wav_format,wav_opts\n", *rows]))
    return str(manifest_path)


def _encode_targets(recipe: str, utterances: list[Utterance]) -> tuple[list[Tensor], int]:
    """Return each utterance's token ids, ending in EOS, and the vocabulary size."""
    if recipe.startswith("timit"):
        targets = [
            torch.tensor([*(_SPECIAL_TOKEN_COUNT + int(phone) for phone in utterance.phones.split()), _EOS_INDEX])
            for utterance in utterances
        ]
        return targets, _SPECIAL_TOKEN_COUNT + PHONE_COUNT
    if recipe.startswith("swbd"):
        texts = [utterance.text for utterance in utterances]
        vocab_size = 2000
    else:
        texts = list(map(_serialize_semantics, utterances))
        vocab_size = 58
    return _encode_subwords(texts, vocab_size), vocab_size


def _serialize_semantics(utterance: Utterance) -> str:
    """Return the target of SpeechBrain's SLURP recipes: a Python dictionary literal, with `|` for each comma."""
    scenario, action = utterance.intent.split("_")
    entities = [entity._asdict() for entity in utterance.entities]
    return str({"scenario": scenario, "action": action, "entities": entities}).replace(",", "|")


def _encode_subwords(texts: list[str], vocab_size: int) -> list[Tensor]:
    """Return each text's token ids, ending in EOS, from a SentencePiece model that is trained on `texts`."""
    model_file = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts),
        model_writer=model_file,
        vocab_size=vocab_size,
        hard_vocab_limit=False,
        character_coverage=1.0,
        minloglevel=2,
    )
    tokenizer = sentencepiece.SentencePieceProcessor(model_proto=model_file.getvalue())
    return [torch.tensor([*tokenizer.encode(text), _EOS_INDEX]) for text in texts]


def _collate_batch(sequences: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Return the padded sequences (batch, time, ...), and their lengths (batch,) as fractions of the maximum."""
    data, lengths = pad_sequences(sequences)
    return data.to(DEVICE), (lengths / lengths.max()).to(DEVICE)


def _get_sample_rate(recipe: str) -> int:
    return 8000 if recipe.startswith("swbd") else 16000


def _enable_baseline_autocast(baseline: str) -> AbstractContextManager[None]:
    return enable_autocast(DEVICE, resolve_dtype(DEVICE, "auto" if baseline.startswith("tuned") else "fp32"))
