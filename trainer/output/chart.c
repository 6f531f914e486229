#include "trainer/output/chart.h"

#include <math.h>

#define SOLID "&#x2501;&#x2501;"
#define DASHED "&#x254d;&#x254d;"

enum {
    WIDTH = 480,
    HEIGHT = 300,
    LEFT = 68,
    RIGHT = WIDTH - 20,
    TOP = 12,
    BOTTOM = HEIGHT - 48,
    INTERVALS_MAX = 6,
    DOTS_MAX = 60,
};

const char chart_style[] =
    "figure { margin: 0 }\n"
    "figcaption { font-weight: 600 }\n"
    "figcaption span { font-weight: 400; margin-left: 1em; white-space: nowrap }\n"
    "svg { width: 100%; height: auto; font-size: 13px }\n"
    "svg text { fill: var(--faint) }\n"
    "svg text.label { fill: var(--text) }\n"
    "svg line { stroke: var(--rule) }\n"
    "polyline { fill: none; stroke: currentColor; stroke-width: 2; stroke-linejoin: round }\n"
    "circle { fill: currentColor }\n"
    ".line0 { color: var(--line0) }\n"
    ".line1 { color: var(--line1); stroke-dasharray: 6 4 }\n";

/* On a logarithmic axis these are powers of ten. */
struct axis {
    double low, step;
    int intervals;
    bool logarithmic;
    double from, to; /* pixels */
};

struct plot {
    FILE *page;
    const struct chart *chart;
    const struct train_report *reports;
    const char *period;
    size_t count, lines;
    struct axis x, y;
};

/* Ticks at multiples of 1, 2 or 5 times a power of ten. */
static void fit_axis(struct axis *axis, double least, double most, double finest)
{
    if (most - least <= 1e-4 * fabs(most)) {
        double margin = most != 0 ? 0.05 * fabs(most) : 1;
        least = least == 0 ? 0 : least - margin;
        most += margin;
    }
    double rough = fmax(finest, (most - least) / INTERVALS_MAX);
    double power = pow(10, floor(log10(rough))), ratio = rough / power;
    axis->step = power * (ratio <= 1 ? 1 : ratio <= 2 ? 2 : ratio <= 5 ? 5 : 10);
    axis->low = floor(least / axis->step) * axis->step;
    double intervals = fmax(1, ceil((most - axis->low) / axis->step - 1e-9));
    /* Rounding `low` down adds at most one. A span that overflows would add any number. */
    axis->intervals = (int)fmin(intervals, INTERVALS_MAX + 1);
}

static double x_of(const struct plot *plot, size_t index)
{
    double unit = plot->chart->x_unit;
    return plot->chart->x(&plot->reports[index]) / (unit > 0 ? unit : 1);
}

static void fit_axes(struct plot *plot)
{
    double least = INFINITY, most = -INFINITY, last = 0;
    for (size_t i = 0; i < plot->count; i++) {
        last = fmax(last, x_of(plot, i));
        for (size_t line = 0; line < plot->lines; line++) {
            double y = plot->chart->lines[line].y(&plot->reports[i]);
            least = fmin(least, y);
            most = fmax(most, y);
        }
    }
    plot->x = (struct axis){.from = LEFT, .to = RIGHT};
    fit_axis(&plot->x, 0, last, plot->chart->whole_x);
    plot->y = (struct axis){.from = BOTTOM, .to = TOP};
    plot->y.logarithmic = plot->chart->logarithmic && least > 0 && most >= 10 * least;
    if (plot->y.logarithmic)
        fit_axis(&plot->y, log10(least), log10(most), 1);
    else
        fit_axis(&plot->y, least, most, 0);
}

static double pixel(const struct axis *axis, double value)
{
    double steps = ((axis->logarithmic ? log10(value) : value) - axis->low) / axis->step;
    return axis->from + (axis->to - axis->from) * steps / axis->intervals;
}

static double tick(const struct axis *axis, int index)
{
    double value = axis->low + index * axis->step;
    return axis->logarithmic ? pow(10, value) : value;
}

static void write_axes(const struct plot *plot)
{
    FILE *page = plot->page;
    for (int i = 0; i <= plot->x.intervals; i++) {
        double value = tick(&plot->x, i), x = pixel(&plot->x, value);
        fprintf(page, "<line x1='%.1f' x2='%.1f' y1='%d' y2='%d'/>", x, x, TOP, BOTTOM);
        fprintf(page, "<text x='%.1f' y='%d' text-anchor='middle'>%g</text>\n", x, BOTTOM + 18,
                value);
    }
    for (int i = 0; i <= plot->y.intervals; i++) {
        double value = tick(&plot->y, i), y = pixel(&plot->y, value);
        fprintf(page, "<line x1='%d' x2='%d' y1='%.1f' y2='%.1f'/>", LEFT, RIGHT, y, y);
        fprintf(page, "<text x='%d' y='%.1f' text-anchor='end'>%g</text>\n", LEFT - 6, y + 4,
                value);
    }
    fprintf(page, "<text class='label' x='%d' y='%d' text-anchor='middle'>%s</text>\n",
            (LEFT + RIGHT) / 2, HEIGHT - 8, plot->chart->x_label);
    fprintf(page,
            "<text class='label' transform='translate(13 %d) rotate(-90)' "
            "text-anchor='middle'>%s%s</text>\n",
            (TOP + BOTTOM) / 2, plot->chart->y_label, plot->y.logarithmic ? ", log scale" : "");
}

static void write_line(const struct plot *plot, size_t line)
{
    chart_value *y = plot->chart->lines[line].y;
    fprintf(plot->page, "<g class='line%zu'><polyline points='", line);
    for (size_t i = 0; i < plot->count; i++)
        fprintf(plot->page, "%s%.1f,%.1f", i ? " " : "", pixel(&plot->x, x_of(plot, i)),
                pixel(&plot->y, y(&plot->reports[i])));
    fputs("'/>\n", plot->page);
    for (size_t i = 0; i < plot->count && plot->count <= DOTS_MAX; i++) {
        double value = y(&plot->reports[i]);
        fprintf(plot->page,
                "<circle cx='%.1f' cy='%.1f' r='3'><title>%s %zu: %.4g</title></circle>\n",
                pixel(&plot->x, x_of(plot, i)), pixel(&plot->y, value), plot->period,
                (size_t)plot->reports[i].epoch, value);
    }
    fputs("</g>\n", plot->page);
}

void chart_write(FILE *page, const struct chart *chart, const struct train_report *reports,
                 size_t count, const char *period)
{
    struct plot plot = {
        .page = page, .chart = chart, .reports = reports, .period = period, .count = count};
    while (plot.lines < CHART_LINES_MAX && chart->lines[plot.lines].y)
        plot.lines++;
    fit_axes(&plot);

    fprintf(page, "<figure><figcaption>%s", chart->title);
    for (size_t line = 0; line < plot.lines && plot.lines > 1; line++)
        fprintf(page, "<span class='line%zu'>%s %s</span>", line, line ? DASHED : SOLID,
                chart->lines[line].name);
    fprintf(page, "</figcaption>\n<svg viewBox='0 0 %d %d' role='img' aria-label='%s'>\n", WIDTH,
            HEIGHT, chart->title);
    write_axes(&plot);
    for (size_t line = 0; line < plot.lines; line++)
        write_line(&plot, line);
    fputs("</svg></figure>\n", page);
}
