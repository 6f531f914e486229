#!/usr/bin/env bash
# The files of --save and --report.
# shellcheck source=tests/trainer/common.sh
source "$(dirname "$0")/common.sh"

model=$scratch/model.safetensors page=$scratch/report.html
small=(--hidden 8 --train-samples 600 --test-samples 40 --batch 16 --epochs 3)

data="$scratch/<script>&\"'"$'\xff'
ln -s "$DATA" "$data"
# On a ring of 4 the ranks end with models that differ from their mean.
train run -n 4 "${small[@]}" --data "$data" --save "$model" --report "$page"

# The test images, their labels and the file's tensors, as jq's input.
as_json() {
    local length
    length=$(od -An -N 8 -t u8 "$model")
    ((length % 8 == 0)) || fail "the tensors are not aligned"
    head -c $((8 + length)) "$model" | tail -c +9
    od -An -v -j $((8 + length)) -t f4 "$model" | jq -cs .
    od -An -v -j 16 -N $((40 * 784)) -t u1 <(zcat "$DATA/t10k-images-idx3-ubyte.gz") | jq -cs .
    od -An -v -j 8 -N 40 -t u1 <(zcat "$DATA/t10k-labels-idx1-ubyte.gz") | jq -cs .
}

the_saved_model_has_the_reported_loss() {
    as_json >"$scratch/model"
    expect model '.[0] | del(.__metadata__) | map_values(.shape) == {"fc1.weight": [8, 784],
        "fc1.bias": [8], "fc2.weight": [10, 8], "fc2.bias": [10], "input.mean": [784],
        "input.scale": [784]}'
    # shellcheck disable=SC2016 # jq's variables
    jq -es --argjson expected "$(result run test_loss)" '. as [$header, $values, $pixels, $labels]
        | ($header | del(.__metadata__)
            | map_values(.data_offsets | $values[.[0] / 4:.[1] / 4])) as $t
        | def linear($name): . as $x | length as $n | $t[$name + ".weight"] as $w
            | $t[$name + ".bias"] | [range(length) as $row
            | reduce range($n) as $i (.[$row]; . + $w[$row * $n + $i] * $x[$i])];
        [range(40) as $s
            | [range(784) | ($pixels[784 * $s + .] - $t["input.mean"][.]) * $t["input.scale"][.]]
            | linear("fc1") | map([., 0] | max) | linear("fc2")
            | (map(exp) | add | log) - .[$labels[$s]]]
        | add / length - $expected | fabs < 1e-5' "$scratch/model" >/dev/null ||
        fail "the saved model has another test loss than $(result run test_loss)"
}

the_report_has_the_run_and_needs_nothing() {
    local accuracy
    [[ $(grep -c '<svg' "$page") == 4 && $(grep -c '<circle' "$page") == 15 ]] || fail "$(<"$page")"
    for accuracy in $(jq '.test_accuracy // empty | . * 100' "$scratch/run"); do
        grep -qF "<td>$(LC_ALL=C printf %.2f "$accuracy")%</td>" "$page" || fail "no $accuracy"
    done
    grep -qF "$(result run parameter_hash)" "$page" || fail "no hash"
    grep -qF '/&#60;script&#62;&#38;&#34;&#39;?</td>' "$page" || fail "the path is not text"
    ! grep -aE '<script|https?:|src=|url\(' "$page" || fail "the page loads something"
}

# One epoch, no bytes and no distance.
a_report_of_single_points_has_axes() {
    train one "${small[@]}" --epochs 1 --report "$scratch/one.html"
    ! grep -E "[>' ,]-?(nan|inf)[<', ]" "$scratch/one.html" || fail "a number is missing"
}

bad_paths_are_found_before_training() {
    mkfifo "$scratch/pipe"
    refused 1 "cannot write $scratch/no/page" train -n 2 --json "${small[@]}" --report "$scratch/no/page"
    expect out 'map(.event) == ["error"]'
    refused 1 "it is a folder" train "${small[@]}" --save "$scratch"
    refused 1 "it is a device or a pipe" train "${small[@]}" --save "$scratch/pipe"
}

an_output_replaces_no_input_and_no_other_output() {
    local csv=$scratch/pets.csv edges=$scratch/pair before
    printf 'a,label\n1,cat\n2,dog\n3,cat\n4,dog\n' >"$csv"
    echo 0 1 >"$edges"
    before=$(b2sum "$csv" "$edges")
    refused 1 "--report and --data name the same file" train --data "$csv" --report "$csv"
    refused 1 "--save and --graph name the same file" train -n 2 --data "$csv" \
        --graph "file:$edges" --save "$scratch/./pair"
    refused 1 "--save and --report name the same file" train --data "$csv" \
        --save "$scratch/new" --report "$scratch/./new"
    [[ $(b2sum "$csv" "$edges") == "$before" ]] || fail "an input changed"
}

outputs_may_go_into_a_new_checkpoint_folder() {
    train inside "${small[@]}" --checkpoint "$scratch/run1" --save "$scratch/run1/model"
    [[ -s $scratch/run1/model ]] || fail "no model"
}

# Excel on Windows saves accents as single bytes.
classes_that_are_not_utf8_are_still_listed() {
    printf 'a,label\n1,k\xe4se\n2,brot\n3,k\xe4se\n4,brot\n' >"$scratch/food.csv"
    train food --data "$scratch/food.csv" --hidden 2 --steps 1 --save "$scratch/food.model"
    grep -qaF '"classes":"[\"brot\",\"k?se\"]"' "$scratch/food.model" || fail "no classes"
}

a_failed_write_leaves_the_old_file() {
    cp "$model" "$scratch/before"
    ln -s "$model" "$scratch/link"
    FAULT="0 write 4 full" refused 1 "No space left" train -n 2 "${small[@]}" --save "$scratch/link"
    cmp "$model" "$scratch/before"
    [[ $(find "$scratch" -name '*.tmp') == "" ]] || fail "left over: $(ls "$scratch")"
    train other "${small[@]}" --save "$scratch/link"
    [[ -L $scratch/link ]] || fail "the link was replaced"
    ! cmp -s "$model" "$scratch/before" || fail "the model was not replaced"
}

run_checks the_saved_model_has_the_reported_loss the_report_has_the_run_and_needs_nothing \
    a_report_of_single_points_has_axes bad_paths_are_found_before_training \
    an_output_replaces_no_input_and_no_other_output outputs_may_go_into_a_new_checkpoint_folder \
    classes_that_are_not_utf8_are_still_listed a_failed_write_leaves_the_old_file
