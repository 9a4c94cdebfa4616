# SLU from sentences: Whisper's own decoder, tuned on synthesized speech, with a grammar constraint, on two CPU cores.
# Every key is documented in docs/settings.md of the voxrepro repository.
reference_corpus: hassil
start: null

data:
  input: audio
  target: semantics
  drop_held_out_sentences: false

tokenizer:
  kind: pretrained

frontend:
  kind: pretrained
  model: openai/whisper-base@e37978b90ca9030d5170a5c07aadb050351a65bb
  freeze: all
  padding: {samples: 64, stride: 20}

augment:
  reverb: false
  noise: {snr_db: [0, 20]}

features:
  cache: false
  views: null

model:
  normalize: null
  encoder: null
  decoder:
    kind: transformer
    pretrained: true
    dropout: 0

train:
  epochs: 1
  lr: 0.00002
  schedule: {kind: cosine, warmup: 0.1}
  batch_seconds: 24
  min_batches: 50
  accumulate: 1
  weight_decay: 0
  label_smoothing: 0
  clip_norm: 1
  precision: auto
  metric: exact_match
  average: 1
  checkpoint_seconds: 30

language_model: null

decode:
  beam: 4
  length_normalize: false
  end_threshold: null
  tokens_a_frame: 0.25
  batch_seconds: 60
  precision: fp32
