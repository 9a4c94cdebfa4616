# SLU from sentences: Whisper's own decoder, tuned on synthesized speech, with a grammar constraint, for a GPU.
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
  model: openai/whisper-small@973afd24965f72e36ca33b3055d56a652f456b4d
  freeze: all
  padding: {samples: 128, stride: 1}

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
  lr: 0.00001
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
  checkpoint_seconds: 900

language_model: null

decode:
  beam: 4
  length_normalize: false
  end_threshold: null
  tokens_a_frame: 0.25
  batch_seconds: 240
  precision: fp32
