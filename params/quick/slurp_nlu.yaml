# NLU with a BiLSTM tagger, in minutes on two CPU cores.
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
  kind: words
  letters: [3, 4]
  size: 14000
  embedding: 256
  dropout: 0.3

augment: {}

features:
  cache: false

model:
  normalize: null
  encoder:
    kind: bilstm
    layers: 1
    hidden: 192
    output: 256
    shortcut: true
    input_dropout: 0.3
    frame_dropout: 0.1
    dropout: 0.3
  decoder:
    kind: tagger
    intent_weight: 3
    dropout: 0.3

train:
  epochs: 40
  lr: 0.003
  schedule: {kind: cosine, warmup: 0.1}
  weight_decay: 0.1
  batch_seconds: 170  # at three words per second
  min_batches: 50
  accumulate: 1
  label_smoothing: 0.1
  clip_norm: 5
  precision: auto
  metric: exact_match
  checkpoint_seconds: 20

language_model: null

decode:
  beam: 4
  batch_seconds: 2000
