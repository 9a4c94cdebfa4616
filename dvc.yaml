# The last stage of each recipe in use, which `voxrepro add` writes. It pulls in the others from pipelines/.
stages:
  slurp_direct:
    cmd: python -m stages.report slurp_direct
    deps:
      - data/recipes/slurp_direct/settings/report.json
      - data/corpora/slurp-sample/manifests/train.parquet
      - data/corpora/slurp-sample/manifests/valid.parquet
      - data/corpora/slurp-sample/manifests/test.parquet
      - data/corpora/slurp-sample/manifests/corpus.json
      - data/recipes/slurp_direct/history.json
      - results/slurp_direct/predictions.jsonl
      - metrics/slurp_direct.json
      - results/slurp_direct/tallies.json
      - results/slurp_direct/audit.json
      - data/recipes/slurp_direct/settings/tokenizer.json
      - data/recipes/slurp_direct/settings/features.json
      - data/recipes/slurp_direct/settings/train.json
      - data/recipes/slurp_direct/settings/fingerprints.json
      - data/recipes/slurp_direct/settings/decode.json
      - data/recipes/slurp_direct/settings/score.json
      - data/recipes/slurp_direct/settings/audit.json
      - models/slurp_direct/model.safetensors
      - stages/report.py
      - voxrepro/config
      - voxrepro/data
      - voxrepro/scoring
      - voxrepro/evaluation
    outs:
      - results/slurp_direct/report.html
      - models/slurp_direct/MODEL_CARD.md:
          persist: true
