config:
  github:owner: acme
  greenflag:limits: {gpus: {b200: 4}}
  # Replace it: pulumi config set --secret githubAppKey < app.pem
  runners-only:githubAppKey: {secure: placeholder}
