"""The neural networks, their losses and their files.

model.py            frontend -> normalization -> SpecAugment -> encoder -> decoder and CTC head, and the joint loss
losses.py           cross-entropy, CTC and transducer losses (SpeechBrain's `nnet.losses`)
language_model.py   the LSTM language model for shallow fusion (`lobes.models.RNNLM`)
frontends/          filterbanks, wav2vec 2.0, HuBERT, WavLM, Whisper, BERT and character n-grams
encoders/           CRDNN, Conformer, BiLSTM and dense encoders (`lobes.models`)
decoders/           attention RNN, Transformer, transducer and slot tagger
layers/             attention, LiGRU, LSTM, subsampling, normalization and SpecAugment (`nnet`)
core/               padded batches, devices and precision, CUDA graphs, and weight files

Decoding (`speechbrain.decoders`) is in voxrepro.search and voxrepro.inference.beam_search.
"""
