name: upload-artifact
description: Stands in for GitHub's action, which cannot be fetched without a network.
inputs:
  name: {description: The artifact}
  path: {description: "A folder, and then patterns to leave out"}
  overwrite: {description: Replace one of that name}
  if-no-files-found: {description: Unused}
runs:
  using: composite
  steps:
    - shell: sh
      run: $STAND_IN_ARTIFACTS_PROGRAM upload
      env:
        OPTIONS: ${{ toJSON(inputs) }}
