#!/usr/bin/env bash
# Run the examples, alone and on four ranks, and compare what they print.
# usage: examples.sh GRADWIRE MESSAGES AVERAGE OVERLAP
set -euo pipefail
gradwire=$1 messages=$2 average=$3 overlap=$4

# prints COMMAND...: it succeeds, and prints the lines on standard input in some order.
prints() {
    local expected actual
    expected=$(sort)
    actual=$(timeout 60 "$@" </dev/null | sort)
    diff -u --label expected --label "$*" <(echo "$expected") <(echo "$actual")
}

GW_KEY=unused prints "$messages" <<'END'
rank 0 got "hello from rank 0"
the ranks add up to 0
END

prints "$gradwire" run -n 4 -- "$messages" <<'END'
rank 0 got "hello from rank 3"
rank 1 got "hello from rank 0"
rank 2 got "hello from rank 1"
rank 3 got "hello from rank 2"
the ranks add up to 6
END

GW_KEY=unused prints "$average" <<'END'
rank 0 went from 0 to 0.00
END

prints "$gradwire" run -n 4 -- "$average" <<'END'
rank 0 went from 0 to 1.50
rank 1 went from 1 to 1.50
rank 2 went from 2 to 1.50
rank 3 went from 3 to 1.50
END

prints "$gradwire" run -n 3 -- "$overlap" <<'END'
rank 0 has weights of 1.00 and a bias of 2.00
rank 1 has weights of 1.00 and a bias of 2.00
rank 2 has weights of 1.00 and a bias of 2.00
END
