# Transducer phone recognition, in minutes on two CPU cores.
# Every key is documented in docs/settings.md of the voxrepro repository.
reference_corpus: timit
start: null

data:
  input: audio
  target: phones
  drop_held_out_sentences: false
  timit_phones: 39

tokenizer:
  kind: symbols

frontend:
  kind: fbank
  mels: 40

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
  masking: {time_starts: 0.01, frames: 10, feature_masks: 2, features: 6, warp: 0.7, tilt: 0.2}
  encoder:
    kind: crdnn
    channels: [16, 32]
    time_pool: [3, 1]
    cell: ligru
    layers: 2
    hidden: 128
    dense_blocks: 1
    output: 160
    dropout: 0.15
    channel_dropout: 0.0
  decoder:
    kind: transducer
    hidden: 64
    embedding: 32
    joint: 96
    dropout: 0.2
  ctc_weight: 0.3

train:
  epochs: 35
  lr: 0.005
  schedule: {kind: cosine, warmup: 0.1}
  batch_seconds: 48
  min_batches: 50
  accumulate: 1
  weight_decay: 0.15
  clip_norm: 5
  precision: fp32  # at this model size, bf16 is no faster
  metric: per
  average: 5
  checkpoint_seconds: 20

language_model: null

decode:
  beam: 4
  length_normalize: false
  tokens_a_frame: 1.0
  batch_seconds: 60
