#include "trainer/model/loss.h"

#include <math.h>

/*
 * e^x for x <= 0, to about 1e-11. The C library's last bit depends on the CPU and on its own
 * version, and would reach the parameters. Tiny results are 0, which keeps denormals out of BLAS.
 */
static double exp_reproducible(double x)
{
    if (!(x > -40))
        return 0;
    int halvings = (int)(0.5 - x * M_LOG2E);
    double rest = x + halvings * M_LN2;
    double series = 1;
    for (int term = 9; term > 0; term--)
        series = 1 + series * rest / term;
    return series / (double)(UINT64_C(1) << halvings);
}

static void score_sample(struct score *score, float *logits, size_t label, size_t classes,
                         double weight)
{
    size_t best = 0;
    for (size_t i = 0; i < classes; i++) {
        if (!isfinite(logits[i]))
            score->loss = NAN;
        if (logits[i] > logits[best])
            best = i;
    }
    double peak = logits[best], margin = peak - logits[label], sum = 0;
    for (size_t i = 0; i < classes; i++) {
        logits[i] = (float)exp_reproducible(logits[i] - peak);
        sum += logits[i];
    }
    for (size_t i = 0; i < classes; i++)
        logits[i] = (float)((logits[i] / sum - (i == label)) * weight);
    score->loss += log(sum) + margin;
    score->correct += best == label;
}

struct score loss_cross_entropy(float *logits, const uint8_t *labels, size_t count, size_t classes)
{
    struct score score = {0};
    for (size_t i = 0; i < count; i++)
        score_sample(&score, logits + i * classes, labels[i], classes, 1 / (double)count);
    return score;
}
