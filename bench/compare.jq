# Reads rows with side ("gradwire" or a peer), way, bytes and time_us, one per turn. For each size it
# gives every way's median over the turns, and its ratio to the fastest way of any peer.
# $format is "json", "all" or "best".

def median: sort | (.[(length - 1) / 2 | floor] + .[length / 2 | floor]) / 2;

def summarize_way:
  map(.time_us) as $times
  | {side: .[0].side, way: .[0].way, time_us: ($times | median),
     fastest_turn_us: ($times | min), slowest_turn_us: ($times | max)};

def summarize_size:
  (group_by([.side, .way]) | map(summarize_way)) as $ways
  | ($ways | map(select(.side != "gradwire")) | sort_by(.time_us)) as $peers
  | def with_ratio: map(. + {ratio: ($peers[0].time_us / .time_us)});
    {bytes: .[0].bytes,
     gradwire: ($ways | map(select(.side == "gradwire")) | reverse | with_ratio),
     peers: ($peers | with_ratio)};

def right($width): tostring | ([range($width - length) | " "] | add // "") + .;

def hundredths: (. * 100 | round) as $n | "\($n / 100 | floor).\("0\($n % 100)" | .[-2:])";

def line($bytes):
  ($bytes | right(11))
  + ([.time_us, .fastest_turn_us, .slowest_turn_us] | map(hundredths | right(12)) | add)
  + (.ratio | hundredths | right(7)) + "  \(.side): \(.way)";

group_by(.bytes) | map(summarize_size)
| if $format == "json" then .[] else
    "# ratio is the best peer's time over this one's: above 1 is faster.",
    "#     bytes  median[us] fastest[us] slowest[us]  ratio  way",
    (.[] | .bytes as $bytes
     | (.gradwire[], (if $format == "all" then .peers[] else .peers[0] end)) | line($bytes))
  end
