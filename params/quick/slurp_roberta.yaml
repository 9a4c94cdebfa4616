# NLU with a fine-tuned RoBERTa, on two CPU cores.
# Every key is documented in docs/settings.md of the voxrepro repository.
reference_corpus: slurp
start: null

data:
  input: text
  target: semantics
  drop_held_out_sentences: auto

tokenizer:
  kind: tags

frontend:
  kind: pretrained
  model: FacebookAI/roberta-base@e2da8e2f811d1448a5b465c236feacd80ffbac7b
  layers: null
  freeze: 2

augment: {}

features:
  cache: false

model:
  normalize: null
  encoder: null
  decoder:
    kind: tagger
    intent_weight: 2
    dropout: 0.1

train:
  epochs: 6
  lr: 0.002
  schedule: {kind: cosine, warmup: 0.06}
  frontend:
    lr: 0.0001
    schedule: {kind: cosine, warmup: 0.06}
  weight_decay: 0.05
  batch_seconds: 170  # at three subwords per second
  min_batches: 30
  accumulate: 1
  label_smoothing: 0.1
  clip_norm: 5
  precision: auto
  metric: exact_match
  checkpoint_seconds: 25

language_model: null

decode:
  beam: 4
  batch_seconds: 500
