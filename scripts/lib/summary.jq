# Sums up meson's testlog.json, with the reason for each skip, which meson does not show.
def lines: ((.stdout // "") + "\n" + (.stderr // "")) | split("\n") | map(select(length > 0));
def passed: .result == "OK" or .result == "EXPECTEDFAIL";
def skipped: .result == "SKIP";
def failed: (passed or skipped) | not;
def count(condition): map(select(condition)) | length;
def cases($mark): [.[] | lines[] | select(startswith($mark))] | length;

(.[] | select(skipped) | "skipped \(.name): \(lines | last // "no reason given")"),
(.[] | select(failed) | "FAILED \(.name): \(.result)"),
"\(cases("[       OK ]")) cmocka cases passed, in these test programs:",
"\(count(passed)) passed, \(count(failed)) failed, \(count(skipped)) skipped"
