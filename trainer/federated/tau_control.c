#include "trainer/federated/tau_control.h"

#include <math.h>

#define STEP_COST_MIN 1e-8

enum {
    GROWTH_MAX = 10, /* of tau, from one round to the next */
};

struct tau_control tau_control_start(const struct tau_settings *settings, double learning_rate,
                                     uint64_t fixed)
{
    return (struct tau_control){
        .settings = settings,
        .learning_rate = learning_rate,
        .fixed = fixed,
        .tau = fixed == TAU_ADAPTIVE ? 1 : fixed,
        .estimates = {NAN, NAN, NAN},
    };
}

double tau_control_gap(const struct tau_control *control, uint64_t tau)
{
    const struct tau_settings *settings = control->settings;
    struct tau_estimates is = control->estimates;
    double t = (double)tau, rate = control->learning_rate;
    double growth = pow(rate * is.beta + 1, t) - 1;
    if (!isfinite(growth))
        return INFINITY;
    double drift = fmax(0, is.delta / is.beta * growth - rate * is.delta * t);
    double scoring = settings->keeps_last ? 0 : control->step_cost + control->round_cost;
    double steps =
        (settings->budget - scoring) * t / (control->step_cost * t + control->round_cost);
    double root = sqrt(1 + 4 * steps * steps * settings->phi * is.rho * rate * drift / t);
    return (1 + root) / (2 * steps * rate * settings->phi) + is.rho * drift;
}

static uint64_t best_tau(const struct tau_control *control)
{
    uint64_t best = 1, most = control->settings->tau_max;
    double least = INFINITY;
    for (uint64_t tau = 1; tau <= GROWTH_MAX * control->tau; tau++) {
        double gap = tau_control_gap(control, tau);
        if (gap < least) {
            least = gap;
            best = tau;
        }
    }
    return best < most ? best : most;
}

static void smooth(double *mean, double sample, double kept)
{
    if (!isfinite(*mean))
        *mean = sample;
    else if (isfinite(sample))
        *mean = kept * *mean + (1 - kept) * sample;
}

static uint64_t wanted_tau(struct tau_control *control, const struct tau_round *round)
{
    if (round->overflowed)
        return 1;
    if (control->fixed != TAU_ADAPTIVE)
        return control->fixed;
    if (isnan(round->estimates.beta))
        return control->tau;
    double kept = control->settings->smoothing;
    smooth(&control->estimates.beta, round->estimates.beta, kept);
    smooth(&control->estimates.delta, round->estimates.delta, kept);
    smooth(&control->estimates.rho, round->estimates.rho, kept);
    return best_tau(control);
}

static void charge(struct tau_control *control, const struct tau_round *round)
{
    const struct tau_settings *settings = control->settings;
    double steps = (double)control->tau;
    double step = isnan(settings->step_cost) ? round->local_seconds / steps : settings->step_cost;
    control->step_cost = fmax(step, STEP_COST_MIN);
    control->round_cost = isnan(settings->round_cost)
                              ? fmax(0, round->seconds - round->local_seconds)
                              : settings->round_cost;
    control->spent += control->step_cost * steps + control->round_cost;
}

static void fit_into_budget(struct tau_control *control, uint64_t tau)
{
    double budget = control->settings->budget, scorings = !control->settings->keeps_last;
    double step = control->step_cost, rounds = control->round_cost * (1 + scorings);
    control->tau = tau;
    if (control->spent + step * ((double)tau + scorings) + rounds < budget)
        return;
    double affordable = (budget - control->spent - rounds - scorings * step) / step;
    control->tau = (uint64_t)fmax(1, fmin(affordable, (double)tau));
    control->stage = TAU_LAST_STEPS;
}

void tau_control_advance(struct tau_control *control, const struct tau_round *round)
{
    /* In the paper's program too, the choice rests on the costs of the round before this one. */
    uint64_t tau = wanted_tau(control, round);
    charge(control, round);
    if (control->stage == TAU_TRAINING) {
        fit_into_budget(control, tau);
    } else if (control->stage == TAU_LAST_STEPS && !control->settings->keeps_last) {
        control->stage = TAU_SCORING;
        control->tau = 1;
    } else {
        control->stage = TAU_DONE;
    }
}
