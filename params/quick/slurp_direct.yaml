# End-to-end SLU with a frozen encoder, in minutes on two CPU cores.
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
  model: openai/whisper-base@e37978b90ca9030d5170a5c07aadb050351a65bb
  layers: null
  freeze: all
  pool: 4

augment:
  speed: {percent: [85, 90, 95, 105, 110, 115]}
  reverb: true
  noise: {snr_db: [5, 20]}
  drop_bands: {count: [1, 3], width: 0.05}
  drop_chunks: {count: [1, 3], samples: [1000, 2000]}
  at_once: [2, 5]
  keep_clean: false

features:
  cache: true
  views: 8

model:
  normalize: corpus
  encoder:
    kind: bilstm
    layers: 1
    hidden: 128
    output: 192
    shortcut: true
    input_dropout: 0.1
    frame_dropout: 0.1
    dropout: 0.1
  decoder:
    kind: gru
    layers: 1
    hidden: 192
    attention: {kind: key_value, size: 192, heads: 4, cosine_scale: 6}
    embedding: 64
    dropout: 0.1

train:
  epochs: 30
  lr: 0.002
  schedule: {kind: cosine, warmup: 0.1}
  batch_seconds: 80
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
