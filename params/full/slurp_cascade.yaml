# Cascaded SLU: ASR with a fine-tuned Whisper, then a text recipe, for a GPU.
# Every key is documented in docs/settings.md of the voxrepro repository.
reference_corpus: slurp
start: null
then: slurp_roberta

data:
  input: audio
  target: text
  drop_held_out_sentences: false

tokenizer:
  kind: bpe
  size: 3000
  coverage: 1.0
  max_sentences: null

frontend:
  kind: pretrained
  model: openai/whisper-small@973afd24965f72e36ca33b3055d56a652f456b4d
  layers: null
  freeze: convolutions
  pool: 1

augment:
  speed: {percent: [90, 95, 105, 110]}
  reverb: true
  noise: {snr_db: [5, 20]}
  drop_bands: {count: [1, 3], width: 0.05}
  drop_chunks: {count: [1, 3], samples: [1000, 2000]}
  at_once: [0, 3]
  keep_clean: false

features:
  cache: false
  views: null

model:
  normalize: null
  encoder: null
  decoder:
    kind: transformer
    pretrained: true
    layers: 12
    hidden: 768
    heads: 12
    feed_forward: 3072
    dropout: 0.1

train:
  epochs: 10
  lr: 0.0005
  schedule: {kind: cosine, warmup: 0.1}
  frontend:
    lr: 0.00005
    schedule: {kind: cosine, warmup: 0.1}
  batch_seconds: 200
  min_batches: 50
  accumulate: 1
  weight_decay: 0.05
  label_smoothing: 0.1
  clip_norm: 5
  precision: auto
  metric: wer
  average: 3
  checkpoint_seconds: 900

language_model: null

decode:
  beam: 4
  temperature: 1.0
  end_threshold: null
  batch_seconds: 240
