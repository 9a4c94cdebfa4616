# These three replace the value in every recipe's own file; null leaves it as it is.
lr: null
epochs: null
beam: null
seed: 0

# `voxrepro add` edits the rest. A recipe's settings are in params/<preset>/<recipe>.yaml.
recipes:
  slurp_direct:
    preset: quick
    corpus: slurp-sample
    noise: noise-sample
    rooms: rooms-sample
    test_noise: none
    text_recipe: none
corpora:
  generated:
    slurp-sample:
      format: slurp
    noise-sample:
      format: noise
    rooms-sample:
      format: rooms
  external: {}
