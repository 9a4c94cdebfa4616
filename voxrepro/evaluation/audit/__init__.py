"""The label audit: a ranking of a corpus's utterances by the evidence that their labels are wrong."""
