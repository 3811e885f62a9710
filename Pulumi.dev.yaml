# yaml-language-server: $schema=docs/stack.schema.json
config:
  gcp:project: acme-inference
  gcp:region: us-central1
  github:owner: acme
  greenflag:githubApp:
    id: 123456
    installationId: 7890123
  greenflag:cluster:
    protect: false
  greenflag:pools:
    l4:
      gpu: l4
      zones: [us-central1-a]
      maxNodes: 1
  greenflag:runners:
    l4: {pool: l4, gpus: 1, max: 1}
  greenflag:builders:
    machineType: n2d-highmem-16  # A new project may have a quota of only 16 N2D CPUs.
    maxNodes: 1
  greenflag:engines:
    sglang:
      repository: sglang-private
      preset: sglang
      checks:
        - {runner: l4, model: Qwen/Qwen3-0.6B}
  greenflag:limits:
    gpus: {l4: 1}
    monthlyUsd: 4000
