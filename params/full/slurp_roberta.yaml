# NLU with a fine-tuned RoBERTa, for a GPU.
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
  model: FacebookAI/roberta-large@722cf37b1afa9454edce342e7895e588b6ff1d59
  layers: null
  freeze: embeddings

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
  epochs: 10
  lr: 0.001
  schedule: {kind: cosine, warmup: 0.06}
  frontend:
    lr: 0.00002
    schedule: {kind: cosine, warmup: 0.06}
  weight_decay: 0.05
  batch_seconds: 100  # at three subwords per second
  min_batches: 30
  accumulate: 1
  label_smoothing: 0.1
  clip_norm: 5
  precision: auto
  metric: exact_match
  checkpoint_seconds: 900

language_model: null

decode:
  beam: 4
  batch_seconds: 2000
