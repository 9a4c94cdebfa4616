# End-to-end SLU with a fine-tuned wav2vec2, in minutes on two CPU cores.
# Every key is documented in docs/settings.md of the voxrepro repository.
reference_corpus: slurp
start: null

data:
  input: audio
  target: semantics
  drop_held_out_sentences: false

tokenizer:
  kind: bpe
  size: 500
  coverage: 1.0
  max_sentences: null

frontend:
  kind: pretrained
  model: facebook/wav2vec2-base-960h@22aad52d435eb6dbaf354bdad9b0da84ce7d6156
  layers: 8
  freeze: 7
  pool: 4

augment:
  speed: {percent: [90, 95, 100, 105, 110]}
  reverb: true
  noise: {snr_db: [10, 25]}
  drop_bands: {count: [1, 3], width: 0.05}
  drop_chunks: null
  at_once: [1, 3]
  keep_clean: false

features:
  cache: true
  views: 3

model:
  normalize: corpus
  masking: {time_starts: 0.05, frames: 2, feature_masks: 8, features: 32}
  encoder: null
  decoder:
    kind: lstm
    layers: 1
    hidden: 256
    attention: {kind: content, size: 256}
    embedding: 64
    dropout: 0.1

train:
  epochs: 15
  lr: 0.002
  schedule: {kind: cosine, warmup: 0.1}
  frontend:
    lr: 0.0002
    schedule: {kind: cosine, warmup: 0.2}
  batch_seconds: 40
  min_batches: 50
  accumulate: 1
  weight_decay: 0.1
  label_smoothing: 0.1
  clip_norm: 5
  precision: auto
  metric: exact_match
  checkpoint_seconds: 20

language_model: null

decode:
  beam: 4
  temperature: 1.0
  end_threshold: null
  batch_seconds: 30
