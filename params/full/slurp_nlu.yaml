# NLU with a BiLSTM tagger, at the reference size, for a GPU.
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
  embedding: 128
  dropout: 0.2

augment: {}

features:
  cache: false

model:
  normalize: null
  encoder:
    kind: bilstm
    layers: 2
    hidden: 256
    output: 256
    shortcut: false
    input_dropout: 0.3
    frame_dropout: 0.1
    dropout: 0.3
  decoder:
    kind: tagger
    intent_weight: 3
    dropout: 0.3

train:
  epochs: 20
  lr: 0.0003
  schedule: {kind: newbob, factor: 0.8, threshold: 0.0025}
  weight_decay: 0.0
  batch_seconds: 37  # 16 sentences of 7 words, at three words per second
  min_batches: 50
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
