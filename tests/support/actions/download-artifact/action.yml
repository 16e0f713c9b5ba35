name: download-artifact
description: Stands in for GitHub's action, which cannot be fetched without a network.
inputs:
  name: {description: One artifact}
  pattern: {description: Or several}
  path: {description: Where to}
  merge-multiple: {description: Into one folder}
runs:
  using: composite
  steps:
    - shell: sh
      run: $STAND_IN_ARTIFACTS_PROGRAM download
      env:
        OPTIONS: ${{ toJSON(inputs) }}
