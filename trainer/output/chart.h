/* Line charts of a run's epochs, as SVG inside an HTML page. */
#ifndef GW_TRAINER_OUTPUT_CHART_H
#define GW_TRAINER_OUTPUT_CHART_H

#include <stdio.h>

#include "trainer/trainer.h"

enum {
    CHART_LINES_MAX = 2,
};

typedef double chart_value(const struct train_report *report);

/* Its texts are markup. The x axis starts at 0. */
struct chart {
    const char *title, *x_label, *y_label;
    chart_value *x;
    double x_unit;    /* what 1 on that axis stands for; 0 for 1 */
    bool whole_x;     /* no ticks at fractions */
    bool logarithmic; /* y, if it is above 0 and spans a power of ten */
    struct {
        const char *name; /* for the legend, if there are several */
        chart_value *y;
    } lines[CHART_LINES_MAX];
};

/* Needs the colours --text, --faint, --rule, --line0 and --line1. */
extern const char chart_style[];

/* There is at least one report, and every value is finite. `period` is "epoch" or "round". */
void chart_write(FILE *page, const struct chart *chart, const struct train_report *reports,
                 size_t count, const char *period);

#endif
