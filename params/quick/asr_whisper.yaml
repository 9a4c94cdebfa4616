# ASR with a fine-tuned Whisper that keeps its vocabulary and prompts, on two CPU cores.
# Every key is documented in docs/settings.md of the voxrepro repository.
reference_corpus: slurp
start: null

data:
  input: audio
  target: text
  drop_held_out_sentences: false

tokenizer:
  kind: pretrained
  language: null

frontend:
  kind: pretrained
  model: openai/whisper-base@e37978b90ca9030d5170a5c07aadb050351a65bb
  freeze: 2
  padding: {samples: 64, stride: 20}

augment: {}

features:
  condition: false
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
  epochs: 3
  lr: 0.00006
  schedule: {kind: cosine, warmup: 0.1}
  lora: null
  batch_seconds: 24
  min_batches: 30
  accumulate: 1
  weight_decay: 0
  label_smoothing: 0
  clip_norm: 1
  precision: auto
  metric: wer
  average: 1
  checkpoint_seconds: 30

language_model: null

decode:
  beam: 1
  end_threshold: null
  tokens_a_frame: 0.15
  batch_seconds: 60
  precision: fp32
