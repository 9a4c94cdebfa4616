# Transcription by a fine-tuned wav2vec2, HuBERT or WavLM with CTC over characters, for a GPU.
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
  model: facebook/wav2vec2-large-lv60@0cde644b64dac88d8416bec1c92a4099b850ba0b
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
  keep_clean: false

features:
  condition: false
  cache: false
  views: null

model:
  normalize: null
  masking: null
  encoder: null
  decoder: null
  ctc_weight: 1.0

train:
  epochs: 30
  lr: 0.001
  schedule: {kind: cosine, warmup: 0.1}
  frontend:
    lr: 0.0001
    schedule: {kind: cosine, warmup: 0.1}
  batch_seconds: 120
  min_batches: 50
  accumulate: 1
  weight_decay: 0.01
  clip_norm: 5
  precision: auto
  metric: wer
  checkpoint_seconds: 900

language_model: null

decode:
  beam: 1
  length_normalize: false
  tokens_a_frame: 1.0
  batch_seconds: 120
  precision: fp32
