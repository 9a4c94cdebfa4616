# End-to-end SLU with a fine-tuned HuBERT, at the reference size, for a GPU.
# Every key is documented in docs/settings.md of the voxrepro repository.
reference_corpus: slurp
start: null

data:
  input: audio
  target: semantics
  drop_held_out_sentences: false

tokenizer:
  kind: unigram
  size: 500
  coverage: 1.0
  max_sentences: null

frontend:
  kind: pretrained
  model: facebook/hubert-base-ls960@dba3bb02fda4248b6e082697eee756de8fe8aa8a
  layers: null
  freeze: convolutions
  pool: 1

augment:
  speed: {percent: [95, 100, 105]}
  reverb: false
  noise: null
  drop_bands: {count: [1, 3], width: 0.05}
  drop_chunks: {count: [1, 5], samples: [1000, 2000]}
  at_once: null
  keep_clean: true

features:
  cache: false
  views: null

model:
  normalize: utterance
  encoder: null
  decoder:
    kind: lstm
    layers: 3
    hidden: 512
    attention: {kind: content, size: 512}
    embedding: 128
    dropout: 0.0

train:
  epochs: 35
  lr: 0.0003
  schedule: {kind: newbob, factor: 0.8, threshold: 0.0025}
  frontend:
    lr: 0.00001
    schedule: {kind: newbob, factor: 0.9, threshold: 0.0025}
  batch_seconds: 18  # 6 utterances of 3 seconds, before the clean copies are added
  min_batches: 50
  accumulate: 1
  weight_decay: 0.0
  label_smoothing: 0.1
  clip_norm: 5
  precision: auto
  metric: exact_match
  checkpoint_seconds: 900

language_model: null

decode:
  beam: 4
  temperature: 1.25
  end_threshold: 1.5
  batch_seconds: 240
