#!/usr/bin/env bash
# What `gradwire train` makes of the folder that --checkpoint names.
# shellcheck source=tests/trainer/common.sh
source "$(dirname "$0")/common.sh"

folder=$scratch/folder
small=(--hidden 2 --train-samples 40 --test-samples 8 --batch 4 --epochs 3)
again=(train -n 2 --json "${small[@]}" --checkpoint "$folder" --resume)
newest=$folder/step-000000015-rank-1.ckpt

train whole -n 2 "${small[@]}" --checkpoint "$scratch/new/saved" --resume 2>"$scratch/first"

restore_folder() {
    rm -rf "$folder"
    cp -r "$scratch/new/saved" "$folder"
}

# untouched TEXT ARGUMENT...: the run is refused with TEXT, and the folder stays as it is.
untouched() {
    local before
    before=$(b2sum "$folder"/*)
    refused 1 "$@"
    [[ $(b2sum "$folder"/*) == "$before" ]] || fail "the folder changed: $(ls "$folder")"
}

# resumes_from STEP [COMMAND...]
resumes_from() {
    local step=$1
    shift
    (($#)) || set -- "${again[@]}"
    "$gradwire" "$@" >"$scratch/run" 2>"$scratch/err" || fail "$(<"$scratch/err")"
    expect run "first.resumed_steps == $step and map(.epoch)[1:] == [1, 2, 3, 3]
        and last.parameter_hash == \"$(result whole parameter_hash)\""
}

# patch_bytes OFFSET ESCAPES
patch_bytes() {
    printf '%b' "$2" | dd of="$newest" bs=1 seek="$1" conv=notrunc status=none
}

renew_checksum() {
    patch_bytes $(($(stat -c %s "$newest") - 16)) \
        "$(head -c -16 "$newest" | b2sum -l 128 | sed 's/ .*//; s/../\\x&/g')"
}

# section_start INDEX: from the lengths in the header.
section_start() {
    od -An -v -j 48 -N 56 -t u8 "$newest" | jq -s "104 + (.[:$1] | add)"
}

the_last_two_are_kept() {
    grep -q "no checkpoint in $scratch/new/saved, so the run starts afresh" "$scratch/first"
    restore_folder
    [[ $(cd "$folder" && echo *) == "$(echo lock step-0000000{10,15}-rank-{0,1}.ckpt)" ]] ||
        fail "$(ls "$folder")"
    resumes_from 15
    expect run "last | .seconds == $(result whole seconds) and .wire_bytes == $(result whole wire_bytes)"
}

another_run_is_left_alone() {
    restore_folder
    untouched "add --resume" train -n 2 "${small[@]}" --checkpoint "$folder"
    untouched "seed is 1 there and 2 here; codec is none there and int8 here" "${again[@]}" \
        --seed 2 --codec int8
    untouched "training data is 40 samples with checksum" "${again[@]}" --train-samples 39
    untouched "number of ranks is 2 there and 3 here" "${again[@]}" -n 3
    train twin -n 2 "${small[@]}" --checkpoint "$scratch/twin-folder"
    cp "$scratch"/twin-folder/*-rank-1.ckpt "$folder"
    untouched "is from another run" "${again[@]}"
}

a_graph_file_may_move_but_not_change() {
    local job=(train -n 3 --json "${small[@]}" --checkpoint "$folder" --resume)
    rm -rf "$folder"
    printf '0 1\n1 2\n' | tee "$scratch/path" >"$scratch/moved"
    printf '0 1\n0 2\n' >"$scratch/star"
    refused 0 afresh "${job[@]}" --graph "file:$scratch/path"
    refused 0 "resuming after step 12" "${job[@]}" --graph "file:$scratch/moved"
    untouched "cannot go on from the checkpoint $folder/step-" "${job[@]}" --graph "file:$scratch/star"
}

damage_is_refused_by_name() {
    restore_folder
    truncate -s -1 "$newest"
    untouched "$newest is damaged: it has" "${again[@]}"
    : >"$newest"
    untouched "$newest is damaged: it is cut short" "${again[@]}"
    cp "${newest/rank-1/rank-0}" "$newest"
    untouched "$newest has the wrong name: it holds step 15 of rank 0" "${again[@]}"
    truncate -s 17G "$newest"
    refused 1 "$newest is damaged: it is over the limit of 16 GiB" "${again[@]}"
    restore_folder
    patch_bytes "$(section_start 3)" 'oops'
    untouched "$newest is damaged: its checksum does not match" "${again[@]}"
    # As the message advises.
    mv "$newest" "$newest.bad"
    resumes_from 10
    [[ -f $newest.bad ]] || fail "the damaged file is gone"
}

a_right_checksum_is_not_enough() {
    restore_folder
    patch_bytes 8 '\x02' && renew_checksum
    untouched "$newest has format version 2" "${again[@]}"
    restore_folder
    patch_bytes 63 '\xff' && renew_checksum
    untouched "its sections do not add up" "${again[@]}"
    restore_folder
    patch_bytes "$(section_start 5)" '\x14' && renew_checksum
    untouched "its contents do not fit" "${again[@]}"
}

# shellcheck disable=SC2016 # for each rank's own shell
on_hosts='exec "${@:2}" --checkpoint "$0/host$(((GW_RANK + $1) % 2))"'

each_host_may_have_its_own_folder() {
    local rank hosts=(run -n 2 -- bash -c "$on_hosts" "$scratch")
    local job=("$gradwire" train --json "${small[@]}" --resume)
    for rank in 0 1; do
        mkdir "$scratch/host$rank"
        cp "$scratch"/new/saved/*-rank-$rank.ckpt "$scratch/host$rank"
    done
    refused 1 "no rank 1 of this job sees it" "${hosts[@]}" 1 "${job[@]}"
    rm "$scratch/host1/${newest##*/}"
    resumes_from 10 "${hosts[@]}" 0 "${job[@]}"
    rm "$scratch"/host1/*
    refused 1 "host1/step-000000010-rank-1.ckpt is missing" "${hosts[@]}" 0 "${job[@]}"
}

a_lone_checkpoint_outlives_a_missing_file() {
    local job=("${again[@]}" --epochs 1) own=step-000000005-rank-1.ckpt
    rm -rf "$folder"
    refused 0 afresh "${job[@]}"
    mv "$folder/$own" "$scratch"
    untouched "$own is missing" "${job[@]}"
    mv "$scratch/$own" "$folder"
    refused 0 "resuming after step 5" "${job[@]}"
    # A kill in the first save of the next run leaves the same files, and is no loss.
    rm "$folder"/*.ckpt
    FAULT="1 rename 1 full" refused 1 "No space left" "${job[@]}"
    refused 0 afresh "${job[@]}"
}

a_bad_disk_loses_nothing() {
    refused 1 "cannot keep checkpoints in $scratch/whole/below" "${again[@]}" \
        --checkpoint "$scratch/whole/below"
    restore_folder
    rm "$folder"/step-000000015-*
    FAULT="1 posix_fallocate64 1 full" untouched "rank 1: no room for" "${again[@]}"
    expect out 'map(.event) == ["error"]'
    FAULT="1 fsync 1 full" refused 1 "--resume goes on from step 10" "${again[@]}"
    FAULT="0 write 3 full" refused 1 "No space left on device" "${again[@]}"
    [[ $(find "$folder" -name '*.tmp') == "" ]] || fail "left over: $(ls "$folder")"
    resumes_from 10
}

a_live_run_keeps_its_folder() {
    local job status=0
    rm -rf "$folder"
    : >"$scratch/run"
    "$gradwire" train --json "${small[@]}" --epochs 1000000 --checkpoint-every 1000000000 \
        --checkpoint "$folder" >>"$scratch/run" &
    job=$!
    while [[ ! -s $scratch/run ]] && kill -0 $job; do sleep 0.01; done
    kill -STOP $job
    (refused 1 "another run is keeping its checkpoints" "${again[@]}") || status=$?
    kill -KILL $job
    wait $job 2>/dev/null || true
    return $status
}

# opens NAME HASH OPTION...: these files stay as `gradwire train OPTION...` once wrote them.
opens() {
    rm -rf "$folder"
    cp -r "$(dirname "$0")/version-1/$1" "$folder"
    train run --hidden 1 --train-samples 8 --test-samples 4 --batch 2 --steps 2 "${@:3}" \
        --checkpoint "$folder" --resume
    expect run "first.resumed_steps == 2 and last.parameter_hash == \"$2\""
}

version_1_still_opens() {
    opens gossip 6181b90e6b8069db76a8386541f148e7 -n 2 --codec topk:0.1
    opens allreduce f465ec6f1b049aee3348ec0239404db8 --algorithm allreduce --codec sign
}

run_checks the_last_two_are_kept another_run_is_left_alone \
    a_graph_file_may_move_but_not_change damage_is_refused_by_name \
    a_right_checksum_is_not_enough each_host_may_have_its_own_folder a_bad_disk_loses_nothing \
    a_lone_checkpoint_outlives_a_missing_file a_live_run_keeps_its_folder version_1_still_opens
