# Joint ASR and SLU with a fine-tuned Whisper, on two CPU cores.
# Every key is documented in docs/settings.md of the voxrepro repository.
reference_corpus: slurp
start: null

data:
  input: audio
  target: semantics
  drop_held_out_sentences: false

tokenizer:
  kind: bpe
  size: 3000
  transcript: true
  coverage: 1.0
  max_sentences: null

frontend:
  kind: pretrained
  model: openai/whisper-base@e37978b90ca9030d5170a5c07aadb050351a65bb
  layers: null
  freeze: 5
  pool: 2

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
  views: 4

model:
  normalize: null
  encoder: null
  decoder:
    kind: transformer
    pretrained: true
    layers: 6
    hidden: 512
    heads: 8
    feed_forward: 2048
    dropout: 0.1

train:
  epochs: 12
  lr: 0.001
  schedule: {kind: cosine, warmup: 0.1}
  frontend:
    lr: 0.0002
    schedule: {kind: cosine, warmup: 0.1}
  batch_seconds: 80
  min_batches: 50
  accumulate: 1
  weight_decay: 0.05
  label_smoothing: 0.1
  clip_norm: 5
  precision: auto
  metric: exact_match
  average: 3
  checkpoint_seconds: 25

language_model: null

decode:
  beam: 4
  temperature: 1.0
  end_threshold: null
  batch_seconds: 30
