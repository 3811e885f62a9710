# yaml-language-server: $schema=../../docs/stack.schema.json
# For a team that has one namespace on someone else's cluster, and no GCP project.
config:
  github:owner: acme
  greenflag:githubApp: {id: 123456, installationId: 7890123}
  greenflag:registry: {url: registry.example.com/acme, username: ci}
  greenflag:pools:
    b200: {gpu: b200, context: shared-gpu, namespace: model-perf, node: gpu-node-7}
  greenflag:runners:
    b200: {pool: b200, gpus: 1, max: 1, mode: deployment}
  greenflag:engines:
    sglang:
      repository: sglang-private
      preset: sglang
      checks: [{runner: b200, model: Qwen/Qwen3-8B}]
  greenflag:limits: {gpus: {b200: 1}}
