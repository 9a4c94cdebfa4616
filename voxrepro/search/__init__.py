"""Next-token scorers and greedy search, which correspond to `speechbrain.decoders`.

scorers.py          the `Scorer` protocol, and the weighted sum of scorers (SpeechBrain's `ScorerBuilder`)
attention_rnn.py, transformer.py, transducer.py, tagger.py      one scorer for each decoder
ctc.py              CTC prefix scoring, alone or in joint CTC/attention decoding
grammar.py, sparse_grammar.py      constrained decoding
greedy_search.py    the search for validation

Training depends on this package, so what only decoding uses is in voxrepro.inference: beam_search.py, shallow_fusion.py
and attention_penalty.py.
"""
