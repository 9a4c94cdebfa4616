# Phone recognition with a fine-tuned wav2vec2, in minutes on two CPU cores.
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
  kind: pretrained
  model: facebook/wav2vec2-base-960h@22aad52d435eb6dbaf354bdad9b0da84ce7d6156
  layers: 9
  freeze: 8
  pool: 1

augment:
  speed: {percent: [90, 95, 100, 105, 110]}
  reverb: false
  noise: null
  drop_bands: null
  drop_chunks: null
  at_once: null
  keep_clean: false

features:
  cache: true
  views: 2

model:
  normalize: corpus
  masking: {time_starts: 0.02, frames: 4, feature_masks: 8, features: 32}
  encoder:
    kind: dense
    layers: 1
    output: 256
    dropout: 0.1
  decoder:
    kind: gru
    layers: 1
    hidden: 96
    attention: {kind: location, size: 96, channels: 10, reach: 15}
    embedding: 32
    dropout: 0.1
  ctc_weight: 0.5

train:
  epochs: 8
  lr: 0.003
  schedule: {kind: cosine, warmup: 0.1}
  frontend:
    lr: 0.0002
    schedule: {kind: cosine, warmup: 0.2}
  batch_seconds: 30
  min_batches: 50
  accumulate: 1
  weight_decay: 0.1
  label_smoothing: 0.1
  clip_norm: 5
  precision: auto
  metric: per
  checkpoint_seconds: 20

language_model: null

decode:
  beam: 8
  ctc_weight: 0.5
  length_normalize: false
  tokens_a_frame: 1.0
  batch_seconds: 30
