config:
  gcp:project: acme-inference
  node-pool-only:cluster: inference
  greenflag:limits:
    gpus: {b200: 16}
