# CTC/attention phone recognition, at the reference size, for a GPU.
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
  speed: {percent: [95, 100, 105]}
  reverb: false
  noise: null
  drop_bands: {count: [1, 3], width: 0.05}
  drop_chunks: {count: [1, 5], samples: [1000, 2000]}
  at_once: null
  keep_clean: false

features:
  cache: false
  views: null

model:
  normalize: corpus
  encoder:
    kind: crdnn
    channels: [128, 256]
    time_pool: [1, 2]
    cell: ligru
    layers: 4
    hidden: 512
    dense_blocks: 2
    output: 512
    dropout: 0.15
    channel_dropout: 0.15
  decoder:
    kind: gru
    layers: 1
    hidden: 256
    attention: {kind: location, size: 256, channels: 10, reach: 100}
    embedding: 128
    dropout: 0.5
  ctc_weight: 0.2

train:
  epochs: 50
  lr: 0.0003
  schedule: {kind: newbob, factor: 0.8, threshold: 0.0025}
  batch_seconds: 24  # 8 utterances of 3 seconds
  min_batches: 50
  accumulate: 1
  weight_decay: 0.0
  label_smoothing: 0.1
  clip_norm: 5
  precision: auto
  metric: per
  checkpoint_seconds: 900

language_model: null

decode:
  beam: 16
  ctc_weight: 0.5
  length_normalize: false
  tokens_a_frame: 1.0
  batch_seconds: 120
