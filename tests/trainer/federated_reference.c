/*
 * federated_reference DATA SAMPLES CLIENTS ROUNDS STEPS RATE MU plain|yogi MODEL
 *
 * Trains the svm on full batches under by-label, in double precision and with none of the trainer's
 * code. Prints the distance of the safetensors file MODEL from the result, as a part of its length.
 * With one client and one step this is centralized gradient descent.
 */
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

enum {
    PIXELS = 28 * 28,
    SAMPLES_MAX = 1000,
};

static uint8_t images[SAMPLES_MAX][PIXELS], labels[SAMPLES_MAX];
static long samples, clients, steps;
static double rate, mu;

static void read_at(const char *path, long offset, void *data, unsigned bytes)
{
    gzFile file = gzopen(path, "rb");
    if (!file || gzseek(file, offset, SEEK_SET) < 0 || gzread(file, data, bytes) != (int)bytes) {
        fprintf(stderr, "cannot read %s\n", path);
        exit(1);
    }
    gzclose(file);
}

/* Returns the client's number of samples. */
static double sum_slopes(long client, const double *w, double *sum)
{
    double count = 0;
    for (long i = 0; i < samples; i++) {
        if (labels[i] % clients != client)
            continue;
        double y = labels[i] % 2 == 0 ? 1 : -1, output = 0;
        for (int p = 0; p < PIXELS; p++)
            output += w[p] * images[i][p] / 255;
        double hinge = fmax(0, 1 - y * output);
        for (int p = 0; p < PIXELS; p++)
            sum[p] -= y * hinge * images[i][p] / 255;
        count++;
    }
    return count;
}

static void add_client(long client, const double *global, double *mean)
{
    double w[PIXELS], count = 0;
    memcpy(w, global, sizeof w);
    for (long step = 0; step < steps; step++) {
        double sum[PIXELS] = {0};
        count = sum_slopes(client, w, sum);
        for (int p = 0; p < PIXELS; p++)
            w[p] -= rate * (sum[p] / count + 0.1 * w[p] + mu * (w[p] - global[p]));
    }
    for (int p = 0; p < PIXELS; p++)
        mean[p] += w[p] * count / (double)samples;
}

static void train(double *w, long rounds, int yogi)
{
    double m[PIXELS] = {0}, v[PIXELS];
    for (int p = 0; p < PIXELS; p++)
        v[p] = 1e-8;
    for (long round = 0; round < rounds; round++) {
        double mean[PIXELS] = {0};
        for (long client = 0; client < clients; client++)
            add_client(client, w, mean);
        for (int p = 0; p < PIXELS; p++) {
            double d = mean[p] - w[p];
            m[p] = 0.9 * m[p] + 0.1 * d;
            v[p] -= 0.01 * copysign(d * d, v[p] - d * d);
            w[p] = yogi ? w[p] + 0.003 * m[p] / (sqrt(v[p]) + 1e-8) : mean[p];
        }
    }
}

int main(int argc, char **argv)
{
    if (argc != 10 || (samples = strtol(argv[2], NULL, 10)) > SAMPLES_MAX)
        return 2;
    char path[4096];
    snprintf(path, sizeof path, "%s/train-images-idx3-ubyte.gz", argv[1]);
    read_at(path, 16, images, (unsigned)samples * PIXELS);
    snprintf(path, sizeof path, "%s/train-labels-idx1-ubyte.gz", argv[1]);
    read_at(path, 8, labels, (unsigned)samples);
    clients = strtol(argv[3], NULL, 10);
    steps = strtol(argv[5], NULL, 10);
    rate = strtod(argv[6], NULL);
    mu = strtod(argv[7], NULL);
    double w[PIXELS] = {0};
    train(w, strtol(argv[4], NULL, 10), strcmp(argv[8], "yogi") == 0);

    /* The weights are the file's first tensor. */
    int64_t header;
    float saved[PIXELS];
    read_at(argv[9], 0, &header, sizeof header);
    read_at(argv[9], (long)sizeof header + header, saved, sizeof saved);
    double apart = 0, length = 0;
    for (int p = 0; p < PIXELS; p++) {
        apart += (saved[p] - w[p]) * (saved[p] - w[p]);
        length += w[p] * w[p];
    }
    printf("%.3g\n", sqrt(apart / length));
    return 0;
}
