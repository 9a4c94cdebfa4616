# Conversational ASR with a CRDNN and CTC/attention, at the reference size, for a GPU.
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
  mels: 40
  rate: 8000

augment:
  speed: {percent: [95, 100, 105]}
  reverb: false
  noise: {snr_db: [0, 15]}
  # Waveforms are augmented at 16 kHz. At 8 kHz, these equal 1 to 3 bands of 5%, and 1,000 to 2,000 samples.
  drop_bands: {count: [2, 6], width: 0.025}
  drop_chunks: {count: [1, 5], samples: [2000, 4000]}
  at_once: null
  keep_clean: true

features:
  cache: false
  views: null

model:
  normalize: corpus
  encoder:
    kind: crdnn
    channels: [128, 256]
    time_pool: [1, 4]
    cell: lstm
    layers: 4
    hidden: 1024
    dense_blocks: 2
    output: 512
    dropout: 0.15
    channel_dropout: 0.15
  decoder:
    kind: gru
    layers: 1
    hidden: 1024
    attention: {kind: location, size: 1024, channels: 10, reach: 100}
    embedding: 128
    dropout: 0.15
  ctc_weight: 0.5
  ctc_last_epoch: null

train:
  epochs: 20
  optimizer: {kind: adadelta, rho: 0.95, eps: 1e-8}
  lr: 1.0
  schedule: {kind: newbob, factor: 0.8, threshold: 0.0025}
  batch_seconds: 40  # 10 utterances of 4 seconds, before the clean copies are added
  min_batches: 50
  accumulate: 1
  weight_decay: 0.0
  label_smoothing: 0.1
  clip_norm: 5
  precision: auto
  metric: wer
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
  temperature: 1.25
  ctc_weight: 0.3
  lm_weight: 0.3
  coverage_weight: 1.8
  max_attention_shift: 240
  end_threshold: 1.5
  length_normalize: true
  tokens_a_frame: 1.0
  batch_seconds: 100
