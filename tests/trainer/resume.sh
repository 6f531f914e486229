#!/usr/bin/env bash
# resume.sh FAULTY_GRADWIRE [everywhere]: a run that is killed and resumed ends as one that was not.
# shellcheck source=tests/trainer/common.sh
source "$(dirname "$0")/common.sh"

kills=1
[[ ${2:-} != everywhere ]] || kills=8
RANDOM=${SEED:-1}
folder=$scratch/folder

# Three epochs of 13 steps, whose batches straddle the passes over the data.
small=(-n 4 --hidden 4 --train-samples 202 --test-samples 30 --batch 4 --epochs 3)

empty_folder() {
    rm -rf "$folder"
    mkdir "$folder"
}

# killed FAULT OPTION...
killed() {
    local status=0
    FAULT="$1 kill" "$gradwire" train --json --checkpoint "$folder" --resume "${@:2}" \
        >"$scratch/run" 2>"$scratch/err" || status=$?
    ((status != 0)) || fail "the run outlived '$1'"
    grep -qiE 'SIGKILL|signal 9|killed' "$scratch/err" || fail "not by '$1': $(<"$scratch/err")"
}

# ends_alike OPTION...: resumed, it has every number of the run `whole` but for times and bytes.
ends_alike() {
    local numbers='map(select(.epoch) | del(.seconds, .communication_share, .wire_bytes, .driver,
        .device))'
    train run --checkpoint "$folder" --resume "$@" 2>"$scratch/err"
    expect run "($numbers) == $(jq -cs "$numbers" "$scratch/whole")"
    # Grants and credits vary with timing, and count for most where the frames are smallest.
    expect run "last.wire_bytes / $(result whole wire_bytes) | . > 0.9 and . < 1.1"
    [[ $(find "$folder" -name '*.tmp') == "" ]] || fail "left over: $(ls "$folder")"
}

a_save_is_durable_before_the_old_one_goes() {
    empty_folder
    FAULT="1 trace" train run "${small[@]}" --checkpoint "$folder" 2>"$scratch/err"
    local calls save='step write fsync rename fsync'
    calls=$(sed -n 's/^call //p' "$scratch/err" | uniq | xargs)
    [[ $calls == "posix_fallocate64 unlink $save $save $save unlink" ]] || fail "$calls"
}

# A call, and the step that is resumed. The third save is the first to remove an old one. After a
# kill past the rename, the step depends on whether the other ranks had got that far.
stages=('write 1:0' 'write 18:(13|26)' 'fsync 5:26' 'rename 3:26' 'fsync 6:(26|39)' 'unlink 2:39')

a_kill_in_each_stage_of_saving_loses_nothing() {
    local stage options=("${small[@]}" --codec sign)
    train whole "${options[@]}"
    for stage in "${stages[@]}"; do
        empty_folder
        killed "$((RANDOM % 4)) ${stage%:*}" "${options[@]}"
        ends_alike "${options[@]}"
        expect run "first.resumed_steps | tostring | test(\"^${stage#*:}$\")"
    done
}

variants=(
    '--codec topk:0.1 --overlap'
    '--graph dynamic:2 --codec qsgd:4 --method feedback --local-steps 3'
    '--graph epidemic:1 --push-sum --overlap 2'
    '--codec randk:0.2 --layer-codec fc2=sign --uncompressed-below 10 --overlap 3 --local-steps 2'
    '--codec topk:0.2 --method partial'
    '--algorithm allreduce --codec randk:0.3+qsgd:4 --layer-codec fc2=topk:0.2 --local-steps 4'
)

# The run `whole` takes no checkpoints, and each start of the other has an interval of its own.
every_kind_of_state_is_kept() {
    local variant options kill
    for variant in "${variants[@]}"; do
        read -ra options <<<"${small[*]} $variant"
        train whole "${options[@]}"
        for ((kill = 0; kill < kills; kill++)); do
            echo "  $variant"
            empty_folder
            killed "$((RANDOM % 4)) step $((20 + RANDOM % 19))" "${options[@]}" \
                --checkpoint-every $((1 + RANDOM % 6))
            ends_alike "${options[@]}" --checkpoint-every $((1 + RANDOM % 20))
            expect run 'first.resumed_steps | . > 0 and . < 39'
        done
    done
}

# It saves after every step, so most of these kills land in a save.
kill_9_of_the_whole_job_loses_nothing() {
    local job kill options=("${small[@]}" --epochs $((6 * kills)) --codec sign)
    train whole "${options[@]}"
    empty_folder
    for ((kill = 0; kill < 3 * kills; kill++)); do
        : >"$scratch/run"
        "$gradwire" train --json --checkpoint "$folder" --checkpoint-every 1 --resume \
            "${options[@]}" >>"$scratch/run" 2>"$scratch/err" &
        job=$!
        while [[ ! -s $scratch/run ]] && kill -0 $job; do sleep 0.005; done
        sleep "0.0$((RANDOM % 3))$((RANDOM % 10))"
        kill -KILL $job || true
        wait $job || true
        head -n 1 "$scratch/run" | jq -er '"  resumed after step \(.resumed_steps | numbers)"' ||
            fail "$(<"$scratch/err")"
    done 2>/dev/null
    ends_alike "${options[@]}"
}

run_checks a_save_is_durable_before_the_old_one_goes a_kill_in_each_stage_of_saving_loses_nothing \
    every_kind_of_state_is_kept kill_9_of_the_whole_job_loses_nothing
