# yaml-language-server: $schema=docs/stack.schema.json
config:
  gcp:project: acme-inference
  gcp:region: us-central1
  github:owner: acme
  greenflag:githubApp:
    id: 123456
    installationId: 7890123
  greenflag:pools:
    b200:
      gpu: b200
      zones: [us-central1-b]
      capacity: reservation
      reservation: b200-ci
      minNodes: 1
      maxNodes: 2
  greenflag:runners:
    b200-1x: {pool: b200, gpus: 1, max: 8}
    b200-8x: {pool: b200, gpus: 8, max: 1}
  greenflag:engines:
    sglang:
      repository: sglang-private
      preset: sglang
      checks:
        - {runner: b200-1x, model: Qwen/Qwen3-8B}
    tensorrt-llm:
      repository: tensorrt-llm-private
      preset: tensorrt-llm
      checks:
        - {runner: b200-1x, model: Qwen/Qwen3-8B}
    vllm:
      repository: vllm-private
      preset: vllm
      checks:
        - {runner: b200-1x, model: Qwen/Qwen3-8B}
        - {runner: b200-8x, model: Qwen/Qwen3-235B-A22B, nightly: true}
  greenflag:releases:
    readers:
      all: [group:field-engineers@example.com]
  greenflag:alerts:
    emails: [gpu-oncall@example.com]
  greenflag:limits:
    gpus: {b200: 16}
    monthlyUsd: 150000
