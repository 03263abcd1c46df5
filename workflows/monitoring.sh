#!/usr/bin/env bash
# Train ahead of any event, then map one as soon as its pair arrives.
#
#   workflows/monitoring.sh [RASTERS EVENT NEW_FILE [DIR]]
#
# With no arguments it plays this out on the simulated sample data, whose last file is held back.
set -euo pipefail
sample=$(dirname "$0")/../sample_data
rasters=${1:-$sample/coherence}
event=${2:-$(cat "$sample/event.txt")}
new_file=${3:-$(printf '%s\n' "$rasters"/*.tif | tail -n 1)}
out=${4:-out/monitoring}

# In quiet times. Run it again, with --append and --overwrite, as often as you like.
dpm build-stack "$rasters" --exclude "$(basename "$new_file")" -o "$out/stack.zarr"
dpm train "$out/stack.zarr" -o "$out/model.safetensors"

# After the event. Only the new file is read.
dpm build-stack "$rasters" --append -o "$out/stack.zarr"
dpm generate-map "$out/stack.zarr" --model "$out/model.safetensors" --event "$event" \
  -o "$out/dpm.tif"
