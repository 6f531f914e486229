# For bench/compression. The input is the array of its runs, in which each partition starts with none.

def in_order: reduce .[] as $item ([]; if index([$item]) then . else . + [$item] end);

def fixed($digits):
  (. * pow(10; $digits) | round | tostring) as $text
  | (("0" * ($digits + 1 - ($text | length)) // "") + $text)
  | if $digits > 0 then .[:-$digits] + "." + .[-$digits:] else . end;

def size:
  if . >= 1e9 then (. / 1e9 | fixed(2)) + " GB"
  elif . >= 1e6 then (. / 1e6 | fixed(0)) + " MB"
  else (. / 1e3 | fixed(0)) + " kB" end;

def name: sub("^--codec "; "");

# One array for each partition. A run that diverged stopped early, so its bytes say nothing.
def compared:
  . as $runs
  | map(.partition) | in_order
  | map(. as $partition | $runs | map(select(.partition == $partition)) | first as $none
    | if $none.diverged then error("none diverged on \($partition)") else . end
    | map(if .diverged then . else
        .fewer = $none.wire_bytes / .wire_bytes
        | .accuracy = 100 * .test_accuracy
        | .lost = 100 * ($none.test_accuracy - .test_accuracy)
      end));

def winners:
  compared | first | map(select(.fewer >= 50 and .lost <= 1 + 1e-9) | .setting | name);

def row: "| " + join(" | ") + " |";

def table:
  compared
  | (["`--codec`"] + map(first.partition | "\(.): bytes", "times fewer", "accuracy") | row),
    ([range(1 + 3 * length) | if . == 0 then "---" else "---:" end] | row),
    (transpose[] | ["`\(first.setting | name)`"] + map(
      if .diverged then "", "", "diverged"
      else (.wire_bytes | size), (.fewer | fixed(1)), (.accuracy | fixed(2)) + "%" end) | row),
    "",
    (first | first | "`gradwire train \(.common)`: \(.start.model) \(.start.layout), graph "
      + "\(.start.graph), \(.start.epochs) epochs of \(.start.steps / .start.epochs | ceil) steps, "
      + "BLAS kernels \(.blas_kernels).");

def text($x; $y; $anchor):
  "<text x='\($x | round)' y='\($y | round)' text-anchor='\($anchor)'>\(@html)</text>";

# A row for each setting, so that no label covers another: bytes at the left, accuracy at the right.
def plot:
  compared as $partitions
  | ($partitions | transpose) as $rows
  | ($partitions | flatten | map(select(.diverged | not))) as $runs
  | ($rows | map(first.setting | name | length) | max * 7.5 + 24) as $left
  | ($left + 330) as $middle
  | ($middle + 350) as $width
  | (44 + 26 * ($rows | length)) as $bottom
  | ([1, ($runs | map(.fewer) | max | log10 | ceil)] | max) as $decades
  | ($runs | map(.accuracy)) as $accuracies
  | (($accuracies | max - min) as $span | first((0.5, 1, 2, 5, 10, 20) | select(. * 6 >= $span))) as $step
  | ($accuracies | min / $step | floor * $step) as $low
  | ($accuracies | max / $step | floor * $step + $step) as $high
  | def bytes_x: $left + 270 * ([log10, 0] | max) / $decades;
    def accuracy_x: $middle + 320 * (. - $low) / ($high - $low);
    def rule($x): "<line x1='\($x | round)' x2='\($x | round)' y1='40' y2='\($bottom)'/>";
    def mark($index; $x; $y):
      "<circle class='mark\($index % 3)' cx='\($x | fixed(1))' cy='\($y)' r='\(4 + 2 * $index)'/>";
  "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 \($width) \($bottom + 50)' width='\($width)'"
    + " height='\($bottom + 50)' font-family='sans-serif' font-size='13' role='img'>",
  "<title>Bytes and accuracy of each codec</title>",
  "<style>text { fill: #1c2128 } line { stroke: #dde1e6 } .bar { fill: #8c959f }"
    + " .mark0 { fill: #0b62c4 } .mark1, .mark2 { fill: none; stroke-width: 2 }"
    + " .mark1 { stroke: #b84e00 } .mark2 { stroke: #1a7f37 }</style>",
  "<rect width='100%' height='100%' fill='#fff'/>",
  (range($decades + 1) | pow(10; .) | bytes_x as $x | rule($x), text($x; $bottom + 17; "middle")),
  (range($low; $high + $step / 2; $step) | accuracy_x as $x
    | rule($x), text($x; $bottom + 17; "middle")),
  ("Times fewer bytes than none, \($runs[0].partition) (log scale)"
    | text($left + 135; $bottom + 40; "middle")),
  ("Test accuracy (%)" | text($middle + 160; $bottom + 40; "middle")),
  (range($partitions | length) as $index | ($middle + 10 + 115 * $index) as $x
    | mark($index; $x; 20), ($partitions[$index][0].partition | text($x + 13; 24; "start"))),
  (range($rows | length) as $row | $rows[$row] | (55 + 26 * $row) as $y
    | (first.setting | name | text($left - 10; $y + 4; "end")),
      "<line x1='\($middle)' x2='\($middle + 320)' y1='\($y)' y2='\($y)'/>",
      (first.fewer // empty | bytes_x as $x
        | "<rect class='bar' x='\($left)' y='\($y - 7)' width='\($x - $left + 1 | round)' height='14'/>",
          (fixed(1) | text($x + 6; $y + 4; "start"))),
      (range(length) as $index | .[$index]
        | if .diverged then "\(.partition) diverged" | text($middle + 4 + 120 * $index; $y - 2; "start")
          else mark($index; .accuracy | accuracy_x; $y) end)),
  "</svg>";
