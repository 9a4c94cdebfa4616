# End-to-end SLU with a frozen encoder, at the reference size, for a GPU.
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
  model: openai/whisper-small@973afd24965f72e36ca33b3055d56a652f456b4d
  layers: null
  freeze: all
  pool: 2  # 25 frames/s, the reference encoder's frame rate

augment:
  speed: {percent: [90, 95, 105, 110]}
  reverb: true
  noise: {snr_db: [0, 15]}
  drop_bands: {count: [1, 3], width: 0.05}
  drop_chunks: {count: [1, 3], samples: [1000, 2000]}
  at_once: [1, 4]
  keep_clean: true

features:
  cache: false
  views: null

model:
  normalize: corpus
  encoder:
    kind: bilstm
    layers: 2
    hidden: 256
    output: 256
    shortcut: false
    input_dropout: 0.0
    frame_dropout: 0.0
    dropout: 0.0
  decoder:
    kind: gru
    layers: 3
    hidden: 512
    attention: {kind: key_value, size: 512, heads: 1, cosine_scale: null}
    embedding: 128
    dropout: 0.0

train:
  epochs: 20
  lr: 0.0003
  schedule: {kind: newbob, factor: 0.8, threshold: 0.0025}
  batch_seconds: 48  # 16 utterances of 3 seconds, before the clean copies are added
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
