# ASR with a fine-tuned Whisper that keeps its vocabulary and prompts, with LoRA, for a GPU.
# Every key is documented in docs/settings.md of the voxrepro repository.
reference_corpus: slurp
start: null

data:
  input: audio
  target: text
  drop_held_out_sentences: false

tokenizer:
  kind: pretrained
  language: null

frontend:
  kind: pretrained
  model: openai/whisper-small@973afd24965f72e36ca33b3055d56a652f456b4d
  freeze: convolutions
  padding: {samples: 128, stride: 1}

augment: {}

features:
  condition: false
  cache: false
  views: null

model:
  normalize: null
  encoder: null
  decoder:
    kind: transformer
    pretrained: true
    dropout: 0.05

train:
  epochs: 5
  lr: 0.0003
  schedule: {kind: cosine, warmup: 0.1}
  lora: {rank: 32, alpha: 64}
  batch_seconds: 160
  min_batches: 30
  accumulate: 1
  weight_decay: 0
  label_smoothing: 0
  clip_norm: 1
  precision: auto
  metric: wer
  average: 1
  checkpoint_seconds: 900

language_model: null

decode:
  beam: 1
  end_threshold: null
  tokens_a_frame: 0.15
  batch_seconds: 240
  precision: fp32
