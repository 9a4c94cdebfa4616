# Transcription by a fine-tuned wav2vec2, HuBERT or WavLM with CTC over characters, in minutes on two CPU cores.
# Every key is documented in docs/settings.md of the voxrepro repository.
reference_corpus: switchboard
start: null

data:
  input: audio
  target: text
  drop_held_out_sentences: false

tokenizer:
  kind: pretrained

frontend:
  kind: pretrained
  model: facebook/wav2vec2-base-960h@22aad52d435eb6dbaf354bdad9b0da84ce7d6156
  layers: null
  freeze: 8
  pool: 1
  dropout: 0

augment:
  speed: {percent: [90, 95, 100, 105, 110]}
  reverb: false
  noise: null
  drop_bands: null
  drop_chunks: null
  at_once: null
  keep_clean: false

features:
  condition: false
  cache: true
  views: 1

model:
  normalize: null
  masking: null
  encoder: null
  decoder: null
  ctc_weight: 1.0

train:
  epochs: 1
  lr: 0.001
  schedule: {kind: cosine, warmup: 0.1}
  frontend:
    lr: 0.00025
    schedule: {kind: cosine, warmup: 0.1}
  batch_seconds: 12
  min_batches: 50
  accumulate: 1
  weight_decay: 0.01
  clip_norm: 1
  precision: auto
  metric: wer
  checkpoint_seconds: 30

language_model:
  network: {layers: 1, hidden: 256, embedding: 64, dropout: 0.3}
  train:
    epochs: 12
    lr: 0.01
    schedule: {kind: cosine, warmup: 0.1}
    batch_seconds: 200
    min_batches: 30
    weight_decay: 0.1
    label_smoothing: 0.0
    precision: fp32
    metric: perplexity
    checkpoint_seconds: 30

decode:
  beam: 8
  lm_weight_candidates: [0, 0.25, 0.5, 0.75, 1, 1.5]
  length_normalize: true
  tokens_a_frame: 1.0
  batch_seconds: 30
  precision: fp32
