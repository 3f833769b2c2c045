#!/bin/sh
# Normal traffic, then bmi in the wrong unit for long enough to page, then normal traffic again.
set -e
replay() {
  demur replay "$(dirname "$0")/diabetes.csv" --model diabetes --shuffle --feedback \
    --rate "${RATE:-20}" --batch 8 "$@"
}
replay --seconds "${CALM_SECONDS:-180}"
replay --seconds "${DRIFT_SECONDS:-360}" --scale bmi=10
replay --seconds "${CALM_SECONDS:-180}"
