# ASR with a Conformer, a Transformer decoder and CTC, for a GPU.
# Every key is documented in docs/settings.md of the voxrepro repository.
reference_corpus: switchboard
start: null

data:
  input: audio
  target: text
  drop_held_out_sentences: false

tokenizer:
  kind: unigram
  size: 2000
  coverage: 1.0
  max_sentences: 500000

frontend:
  kind: fbank
  mels: 80
  rate: 8000

augment:
  speed: {percent: [90, 100, 110]}
  reverb: false
  noise: null
  drop_bands: null
  drop_chunks: null
  at_once: null
  keep_clean: false

features:
  cache: false
  views: null

model:
  normalize: corpus
  masking: {time_starts: 0.005, frames: 40, feature_masks: 2, features: 27, time_warp: 5}
  encoder:
    kind: conformer
    subsampling: strided
    channels: [256, 256]
    time_pool: [2, 2]
    channel_dropout: 0.0
    layers: 12
    hidden: 256
    heads: 4
    feed_forward: 2048
    kernel: 31
    reach: null
    dropout: 0.1
    attention_dropout: 0.1
  decoder:
    kind: transformer
    layers: 6
    hidden: 256
    heads: 4
    feed_forward: 2048
    dropout: 0.1
    attention_dropout: 0.1
  ctc_weight: 0.3

train:
  epochs: 300  # with on-the-fly speed perturbation; ESPnet trains for 100 on three speed-perturbed copies
  lr: 0.0015
  schedule: {kind: cosine, warmup: 0.08}
  batch_seconds: 400
  min_batches: 50
  accumulate: 2
  weight_decay: 0.01
  label_smoothing: 0.1
  clip_norm: 5
  precision: auto
  metric: wer
  average: 10
  checkpoint_seconds: 900

language_model:
  network: {layers: 2, hidden: 2048, embedding: 128, dropout: 0.1}
  train:
    epochs: 5
    lr: 0.001
    schedule: {kind: cosine, warmup: 0.02}
    batch_seconds: 1000  # 3,000 words
    min_batches: 50
    label_smoothing: 0.0
    metric: perplexity
    checkpoint_seconds: 900

decode:
  beam: 10
  ctc_weight: 0.3
  lm_weight: 0.2
  length_normalize: false
  tokens_a_frame: 1.0
  batch_seconds: 100
