#include <stdio.h>

#include "cli/train/options.h"
#include "trainer/data/dataset.h"

static const char *const sections[] = {
    "Usage: gradwire train [-n N] [OPTION...]\n\n"
    "Train a classifier on N ranks of this host, or without -n as a rank of a launcher's job.\n\n"
    "  -n, --ranks N            Start N ranks\n"
    "      --driver NAME        Set GW_DRIVER. Without GW_DPDK_PORT, dpdk gets a virtual network\n"
    "      --no-pin             Do not share the cores out among the ranks\n"
    "  -h, --help               Show this help\n",

    "\nData and model:\n"
    "      --data PATH          A folder of IDX, CIFAR-10 or CSV files, or one CSV file\n"
    "                           (default " DATA_DEFAULT_FOLDER ")\n"
    "      --label-column C     The name of a CSV file's labels, or their column's number from 1\n"
    "      --partition P        Which rank gets a sample: iid (default), by-label, dirichlet:A,\n"
    "                           mixed, replicated, or file:PATH for FedScale's CSV\n"
    "      --samples N          Use only the first N training and the first N test samples\n"
    "      --train-samples N    Use only the first N training samples\n"
    "      --test-samples N     Use only the first N test samples\n"
    "      --model NAME         mlp (default), softmax, cnn or svm\n"
    "      --hidden W,W,...     The hidden layers' widths (default 256,128,100; for cnn 128)\n",

    "\nLearning:\n"
    "      --epochs E           Passes over the training data (default 10; for cnn 6)\n"
    "      --steps N            Take N steps at most\n"
    "      --batch B            Samples per step on each rank (default 64)\n"
    "      --learning-rate R    The schedule's peak (default 0.05 for mlp, 0.02 for softmax and\n"
    "                           0.1 for cnn, or 0.01 under by-label;\n"
    "                           less in proportion for a batch below 64)\n"
    "      --momentum M         From 0 to below 1 (default 0.9)\n"
    "      --weight-decay D     From 0 to below 1 (default 0.0005)\n"
    "      --seed S             For weights, samples, and random graphs and codecs (default 1)\n",

    "\nWhat the ranks exchange:\n"
    "      --algorithm NAME     gossip (default), or allreduce, with error feedback; with rank 0\n"
    "                           as a server fedavg, fedprox, fedyogi or adaptive-tau\n"
    "      --codec CODEC        none (default), zstd, lz4, bf16, fp16, int8, int4, qsgd:BITS,\n"
    "                           sign, topk:F or randk:F; the last two also as topk:0.01+int8\n"
    "      --layer-codec NAME=CODEC\n"
    "                           For the tensors NAME: fc1.weight, fc1 or '*.bias'. Repeatable\n"
    "      --uncompressed-below N\n"
    "                           Send tensors of fewer than N parameters as they are\n"
    "      --local-steps N      Take N steps from one round to the next (default 1)\n",

    "\nFor gossip:\n"
    "      --graph GRAPH        ring (default), torus, star, full, regular:D, small-world,\n"
    "                           exponential, one-peer, hypercube, dynamic:D, epidemic:K,\n"
    "                           file:PATH, directed:PATH or adjacency:PATH\n"
    "      --method NAME        auto (default), plain, feedback, choco, partial or partial-own\n"
    "      --consensus-step S   Of choco, up to 1 (the default suits the codec)\n"
    "      --push-sum           Reach the mean on any directed graph\n"
    "      --overlap [N]        Compute while N rounds are in flight (1 without N)\n",

    "\nWith a server (no momentum or weight decay by default; --batch 0 is a whole share):\n"
    "      --test-every N       Test every N rounds (default 5, or each tenth of the budget)\n"
    "      --rejoin-timeout S   Wait S seconds for a restart when no executor is left (default "
    "60)\n",

    "\nFor fedavg, fedprox and fedyogi (defaults: --batch 32, --local-steps 10):\n"
    "      --clients N          Share the data among N clients (default 100, or the file's)\n"
    "      --clients-per-round K\n"
    "                           Count K updates in a round (default a tenth, but at least 10)\n"
    "      --rounds R           (default 50, or what --epochs comes to)\n"
    "      --over-commit F      Ask F times K clients, and count the first K (default 1)\n"
    "      --deadline S         End a round after S seconds\n"
    "      --quorum Q           Repeat a round that then has fewer updates (default 1)\n"
    "      --min-executors N    Start when N executors are ready (default all)\n"
    "      --equal-weights      Do not weigh clients by their samples\n"
    "      --lr-decay F         Multiply the learning rate by F after each round (default 1)\n"
    "      --client-settings FILE\n"
    "                           Other settings for single clients, as JSON\n"
    "      --server-lr R        The server's step (default 1; for fedyogi 0.003)\n"
    "      --mu M               The pull of fedprox towards the server's model (default 0.1)\n"
    "      --beta1 B, --beta2 B, --epsilon E\n"
    "                           Of fedyogi (default 0.9, 0.99 and 1e-8)\n",

    "\nFor adaptive-tau (defaults: --batch 100, --learning-rate 0.01):\n"
    "      --tau T,T,...        A run for each: adaptive (default), or the steps in a round\n"
    "      --budget R           What a run may cost (default 15)\n"
    "      --step-cost C, --round-cost B\n"
    "                           Fixed costs, in place of the measured seconds\n"
    "      --tau-max N          The most that adaptive chooses (default 100)\n"
    "      --phi P              The controller's constant (default 0.025 for svm, else 0.00005)\n"
    "      --smoothing A        The share of an old estimate that stays (default 0)\n"
    "      --batch-reuse N      While tau is 1, use a batch for N rounds (default 3)\n"
    "      --no-min-loss        End with the last model, not the one with the least loss\n",

    "\nOutput:\n"
    "      --checkpoint DIR     Save the run in DIR after every epoch\n"
    "      --checkpoint-every N Save it every N steps instead\n"
    "      --resume             Go on from the checkpoint in DIR, or start afresh without one\n"
    "      --save FILE          Write the final model as safetensors\n"
    "      --report FILE        Write an HTML page with charts of the run\n"
    "      --json               Write JSON Lines to standard output\n",
};

void train_options_help(void)
{
    for (size_t i = 0; i < sizeof sections / sizeof sections[0]; i++)
        fputs(sections[i], stdout);
}
