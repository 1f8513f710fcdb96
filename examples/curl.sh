#!/bin/sh
# The whole protocol with curl. The plant is x' = 0.8 x + 0.5 u + noise, played by awk.
set -eu
url=${INFOLOOP_URL:-http://127.0.0.1:8000}

# A step may be sent twice, so curl can retry it.
post() { curl -sS --fail-with-body --retry 5 -H 'Content-Type: application/json' -d "$2" "$url$1"; }
field() { sed -E "s/.*\"$1\":[[\"]*([^]\",}]*).*/\1/"; }

created=$(post /v1/sessions '{
  "inputs": [{"name": "valve", "min": -1, "max": 1}],
  "outputs": [{"name": "level"}],
  "model": {"ar_order": 1, "input_order": 1},
  "stop": {"max_steps": 40}
}')
session=/v1/sessions/$(echo "$created" | field id)

t=0 x=0 status=running
while [ "$status" != finished ]; do
  reply=$(post "$session/steps" "{\"t\": $t, \"x\": [$x]}")
  t=$((t + 1)) u=$(echo "$reply" | field u) status=$(echo "$reply" | field status)
  x=$(LC_ALL=C awk -v t="$t" -v x="$x" -v u="$u" 'BEGIN { srand(t); print 0.8 * x + 0.5 * u + 0.01 * (rand() - 0.5) }')
done

curl -sS --fail-with-body "$url$session/model"
