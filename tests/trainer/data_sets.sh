#!/usr/bin/env bash
# `gradwire train` on each partition, model and format.
# shellcheck source=tests/trainer/common.sh
source "$(dirname "$0")/common.sh"

small=(--train-samples 1000 --test-samples 200 --epochs 2 --batch 16)

# No rank sees more than three labels, so the rest of the accuracy came over the wire.
unequal_shares_take_the_same_steps() {
    train run -n 4 "${small[@]}" --hidden 16 --partition by-label
    expect run 'first | .partition == "by-label" and .largest_share > 1.3 * .smallest_share'
    expect run 'last | .steps == 32 and .test_accuracy > 0.5'
    "$gradwire" train -n 4 --steps 2 "${small[@]}" --partition dirichlet:0.1 >"$scratch/out"
    grep -qE '^partition +dirichlet:0.1, [0-9]+ to [0-9]+ ' "$scratch/out" || fail "$(<"$scratch/out")"
    train run --model cnn --partition by-label --train-samples 64 --test-samples 1 --steps 1
    expect run 'first.learning_rate == 0.01'
    refused 2 dirichlet:A train --partition dirichlet:0
}

the_ranks_must_have_one_partition() {
    # shellcheck disable=SC2016 # for each rank's own shell
    refused 1 "not the same partition" run -n 2 -- bash -c \
        '((GW_RANK == 1)) || set --; exec "$0" train '"${small[*]}"' "$@"' \
        "$gradwire" --partition by-label
}

the_cnn_learns_and_repeats() {
    train run -n 2 "${small[@]}" --model cnn --epochs 1
    expect run 'first | .layout == "28x28x1-conv16-conv32-1568-128-10" and .parameters == 206922'
    expect run 'last.test_accuracy > 0.5'
    train again -n 2 "${small[@]}" --model cnn --epochs 1
    expect again "last.parameter_hash == \"$(result run parameter_hash)\""
}

# The first 200 images and labels of the test files, as CSV with the label first.
pixels_as_csv() {
    gzip -dc "$DATA/t10k-labels-idx1-ubyte.gz" >"$scratch/labels"
    gzip -dc "$DATA/t10k-images-idx3-ubyte.gz" >"$scratch/images"
    paste <(od -An -v -tu1 -w1 -j8 -N200 "$scratch/labels") \
        <(od -An -v -tu1 -w784 -j16 -N$((200 * 784)) "$scratch/images") |
        sed -E 's/^ +//; s/\s+/,/g'
}

csv_gives_the_bits_of_idx() {
    mkdir "$scratch/csv" "$scratch/idx"
    pixels_as_csv >"$scratch/csv/mnist_train.csv"
    gzip <"$scratch/csv/mnist_train.csv" >"$scratch/csv/mnist_test.csv.gz"
    local split
    for split in train t10k; do
        ln -s ../images "$scratch/idx/$split-images-idx3-ubyte"
        ln -s ../labels "$scratch/idx/$split-labels-idx1-ubyte"
    done
    local flags=(-n 2 --model cnn --steps 3 --batch 8 --train-samples 200 --test-samples 20)
    train from_idx "${flags[@]}" --data "$scratch/idx"
    train from_csv "${flags[@]}" --data "$scratch/csv"
    expect from_csv "last.parameter_hash == \"$(result from_idx parameter_hash)\""
    refused 1 "leave out --label-column" train --label-column 1
}

# The small column decides the class, and is lost unless it gets a scale of its own.
measurements_are_learned_and_their_classes_saved() {
    local i pets=(cat dog)
    {
        echo 'mass;length;pet'
        for ((i = 0; i < 200; i++)); do echo "$((i * 7919 % 9973));0,00$((i % 2))$((i % 7));${pets[i % 2]}"; done
    } >"$scratch/pets.csv"
    train run -n 2 --data "$scratch/pets.csv" --hidden 8 --batch 8 --save "$scratch/model"
    expect run 'first.classes == 2 and first.test_samples == 40 and last.test_accuracy == 1'
    grep -qaF '"classes":"[\"cat\",\"dog\"]"' "$scratch/model" || fail "the classes have no names"
    refused 1 "the cnn needs images" train --data "$scratch/pets.csv" --model cnn
}

cifar_needs_no_flag() {
    local folder=$scratch/cifar/cifar-10-batches-bin label
    mkdir -p "$folder"
    for label in 0 1 2 3 4 5 6 7; do
        printf '%b%*s' "\\0$label" $((384 * label)) ''
        head -c $((3072 - 384 * label)) /dev/zero
    done | tee "$folder/data_batch_1.bin" "$folder/data_batch_2.bin" >"$folder/test_batch.bin"
    train run -n 2 --data "$scratch/cifar" --model cnn --epochs 20 --batch 8
    expect run 'first | .layout == "32x32x3-conv16-conv32-2048-128-10" and .train_samples == 16'
    expect run 'last.test_accuracy == 1'
}

run_checks unequal_shares_take_the_same_steps the_ranks_must_have_one_partition \
    the_cnn_learns_and_repeats csv_gives_the_bits_of_idx \
    measurements_are_learned_and_their_classes_saved cifar_needs_no_flag
