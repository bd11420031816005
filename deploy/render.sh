#!/usr/bin/env bash
# Usage: render.sh [FOLDER]
# Renders the plain manifests from the chart, by default into deploy/manifests. Needs helm.
set -euo pipefail
here=$(dirname "${BASH_SOURCE[0]}")
folder=${1:-$here/manifests}

render() {
  local file=$1 template only=()
  shift
  for template in "$@"; do only+=(--show-only "templates/$template.yaml"); done
  {
    echo "# Rendered from the chart by deploy/render.sh, for the namespace ladle."
    helm template ladle "$here/chart" --namespace ladle --values "$here/manifests.values.yaml" "${only[@]}"
  } >"$folder/$file.yaml"
}

render servers config service network-policy disruption-budget deployment autoscaler
render index-job index-job
render trainer trainer
render monitoring monitoring
