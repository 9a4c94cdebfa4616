# What `download` fetches for each corpus format. A dead URL can be replaced by a mirror's: the checksum still applies.
slurp:
  - url: https://github.com/pswietojanski/slurp/raw/8eb16545762be97ace75334109d73824217311f1/dataset/slurp/train.jsonl
    checksum: git:c7568b5661ea802c9e41204af3d30ef892dcd5c9
  - url: https://github.com/pswietojanski/slurp/raw/8eb16545762be97ace75334109d73824217311f1/dataset/slurp/train_synthetic.jsonl
    checksum: git:42a7c199979dcbceb3a83603dff1d3aaa14c70a4
  - url: https://github.com/pswietojanski/slurp/raw/8eb16545762be97ace75334109d73824217311f1/dataset/slurp/devel.jsonl
    checksum: git:de034fadea8caa5a3c08c387b2a750f37737729d
  - url: https://github.com/pswietojanski/slurp/raw/8eb16545762be97ace75334109d73824217311f1/dataset/slurp/test.jsonl
    checksum: git:d98a6962767dd6a03cae20c31d03c7bf7e4c36af
  - url: https://zenodo.org/record/4274930/files/slurp_real.tar.gz
    checksum: md5:9efc0f058ced47bf5131c7cb2cade513
    size: 3918185662
    unpack: [slurp_real]
  - url: https://zenodo.org/record/4274930/files/slurp_synth.tar.gz
    checksum: md5:6186b4d2475aa8020afe746096e30b4f
    size: 2839670545
    unpack: [slurp_synth]

# Only its transcripts are free. They are fetched for a copy that lacks them.
switchboard:
  - url: https://www.openslr.org/resources/5/switchboard_word_alignments.tar.gz
    checksum: sha256:7bbc4dd5edc82b000078a028cc0a7f705e764da17cdf5027fe7888907578b106
    size: 49651293
    unpack: [swb_ms98_transcriptions]

noise:
  - &openslr28
    url: https://www.openslr.org/resources/28/rirs_noises.zip
    checksum: sha256:3b50cfde915b3984738169b4beb341e9f6b8062ae4c2076146c5db71c2c05dc7
    size: 1311166223
    unpack: [RIRS_NOISES/pointsource_noises, RIRS_NOISES/real_rirs_isotropic_noises]

rooms:
  - <<: *openslr28
    unpack: [RIRS_NOISES/real_rirs_isotropic_noises]
