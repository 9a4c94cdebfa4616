"""The official metrics of each corpus: SLU-F1, and phone, word and character error rates."""
