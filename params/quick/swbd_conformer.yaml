# ASR with a Conformer, a Transformer decoder and CTC, in minutes on two CPU cores.
# Every key is documented in docs/settings.md of the voxrepro repository.
reference_corpus: switchboard
start: null

data:
  input: audio
  target: text
  drop_held_out_sentences: false

tokenizer:
  kind: bpe
  size: 100  # a small corpus has too few examples of each whole word for a Conformer to learn their alignment
  coverage: 1.0
  max_sentences: 500000

frontend:
  kind: fbank
  mels: 40
  rate: null

augment:
  speed: {percent: [85, 90, 95, 100, 105, 110, 115]}
  reverb: false
  noise: null
  drop_bands: null
  drop_chunks: null
  at_once: null
  keep_clean: false

features:
  cache: false
  views: null

model:
  normalize: corpus
  masking: {time_starts: 0.01, frames: 10, feature_masks: 2, features: 6, time_warp: 5, warp: 0.7, tilt: 0.2}
  encoder:
    kind: conformer
    channels: [16, 32]
    time_pool: [2, 2]
    channel_dropout: 0.0
    layers: 3
    hidden: 96
    heads: 2
    feed_forward: 192
    kernel: 15
    reach: 8
    dropout: 0.15
  decoder:
    kind: transformer
    layers: 1
    hidden: 96
    heads: 2
    feed_forward: 192
    dropout: 0.1
  ctc_weight: 0.7

train:
  epochs: 50
  lr: 0.003
  schedule: {kind: cosine, warmup: 0.1}
  batch_seconds: 32
  min_batches: 50
  accumulate: 1
  weight_decay: 0.2
  label_smoothing: 0.1
  clip_norm: 5
  precision: auto
  metric: wer
  average: 10
  checkpoint_seconds: 20

language_model:
  network: {layers: 1, hidden: 128, embedding: 64, dropout: 0.3}
  train:
    epochs: 15
    lr: 0.01
    schedule: {kind: cosine, warmup: 0.1}
    batch_seconds: 200
    min_batches: 20
    weight_decay: 0.1
    label_smoothing: 0.0
    precision: fp32
    metric: perplexity
    checkpoint_seconds: 20

decode:
  beam: 8
  ctc_weight: 0.8
  lm_weight: 0.15
  length_normalize: false
  tokens_a_frame: 1.0
  batch_seconds: 60
