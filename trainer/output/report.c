/* One HTML page about a finished run, which loads nothing. It is well-formed XML too. */
#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>

#include "trainer/atomic_file.h"
#include "trainer/model/blas.h"
#include "trainer/output/chart.h"
#include "trainer/output/output.h"
#include "trainer/size_text.h"

enum {
    BYTES_AT_LEAST = 1 << 16,
    BYTES_PER_EPOCH = 256,
};

static const char style[] =
    ":root { color-scheme: light dark; --page: #fff; --text: #1c2128; --faint: #57606a;\n"
    "  --rule: #dde1e6; --line0: #0b62c4; --line1: #b84e00 }\n"
    "@media (prefers-color-scheme: dark) { :root { --page: #14171c; --text: #e6e9ee;\n"
    "  --faint: #a0a9b4; --rule: #333a44; --line0: #6cb2ff; --line1: #ffab5e } }\n"
    "body { background: var(--page); color: var(--text); font: 15px/1.45 system-ui, sans-serif;\n"
    "  max-width: 66em; margin: 2em auto; padding: 0 1em; overflow-wrap: break-word }\n"
    "h1 { font-size: 1.5em } h2 { font-size: 1.15em; margin-top: 2em }\n"
    "p, dt { color: var(--faint) }\n"
    "dl { display: flex; flex-wrap: wrap; gap: 1em 3em; margin: 1.5em 0 2em }\n"
    "dd { margin: 0; font-size: 1.6em; font-weight: 600 }\n"
    ".charts { display: grid; gap: 1.5em 2em;\n"
    "  grid-template-columns: repeat(auto-fit, minmax(min(24em, 100%), 1fr)) }\n"
    ".wide { overflow-x: auto }\n"
    "table { border-collapse: collapse; font-variant-numeric: tabular-nums }\n"
    "th, td { padding: .25em .6em; border-bottom: 1px solid var(--rule); text-align: left }\n"
    "#epochs th, #epochs td { text-align: right; white-space: nowrap }\n"
    "#settings td { overflow-wrap: anywhere }\n";

uint64_t report_bytes(const struct job *job)
{
    return BYTES_AT_LEAST + job->plan.epochs * BYTES_PER_EPOCH;
}

static void write_text(FILE *page, const char *text)
{
    json_t *if_utf8 = json_string(text);
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        if (*c == '&' || *c == '<' || *c == '>' || *c == '"' || *c == '\'')
            fprintf(page, "&#%d;", *c);
        else
            fputc(*c < ' ' || (*c > '~' && !if_utf8) ? '?' : *c, page);
    }
    json_decref(if_utf8);
}

static void write_title(FILE *page, const struct job *job)
{
    const struct train_settings *settings = job->settings;
    fprintf(page, "%s on %d rank%s: %s", settings->model->name, job->plan.ranks,
            job->plan.ranks == 1 ? "" : "s", settings->algorithm->name);
    const char *const parts[][2] = {{"graph", settings->exchange.graph},
                                    {"codec", settings->exchange.codec}};
    for (size_t i = 0; i < sizeof parts / sizeof parts[0]; i++) {
        if (!parts[i][1])
            continue;
        fprintf(page, ", %s ", parts[i][0]);
        write_text(page, parts[i][1]);
    }
}

static void write_head(FILE *page, const struct job *job)
{
    fputs("<!DOCTYPE html>\n<html lang='en'><head><meta charset='utf-8'/>\n"
          "<meta name='viewport' content='width=device-width, initial-scale=1'/>\n"
          "<link rel='icon' href='data:,'/>\n<title>gradwire train: ",
          page);
    write_title(page, job);
    fprintf(page, "</title>\n<style>\n%s%s</style></head>\n<body>\n<h1>", style, chart_style);
    write_title(page, job);
    fputs("</h1>\n", page);
}

static void write_summary(FILE *page, const struct train_report *last, bool served)
{
    fprintf(page,
            "<dl><div><dt>Test accuracy</dt><dd>%.2f%%</dd></div>\n"
            "<div><dt>Training time</dt><dd>%.1f s</dd></div>\n"
            "<div><dt>Of that, %s</dt><dd>%.0f%%</dd></div>\n"
            "<div><dt>Sent by all ranks</dt><dd>%s</dd></div></dl>\n",
            100 * last->test_accuracy, last->seconds,
            served ? "waiting for clients" : "communicating", 100 * last->communication_share,
            size_text(last->wire_bytes).text);
}

#define CHART_VALUE(name, expression)                                                              \
    static double name(const struct train_report *report)                                          \
    {                                                                                              \
        return (double)(expression);                                                               \
    }

CHART_VALUE(epoch, report->epoch)
CHART_VALUE(seconds, report->seconds)
CHART_VALUE(wire_bytes, report->wire_bytes)
CHART_VALUE(accuracy, 100 * report->test_accuracy)
CHART_VALUE(distance, report->distance)
CHART_VALUE(train_loss, report->train_loss)
CHART_VALUE(test_loss, report->test_loss)

static void write_charts(FILE *page, const struct job *job)
{
    struct size_unit unit = size_unit(job->outcome->last.wire_bytes);
    char bytes_label[48];
    snprintf(bytes_label, sizeof bytes_label, "Sent by all ranks (%s)", unit.name);
    bool served = job->settings->algorithm->serve != NULL;
    const char *loss = job->model->loss ? "Loss" : "Cross-entropy (nats)";
    const struct chart charts[] = {
        {"Accuracy against time", "Training time (s)", "Test accuracy (%)", seconds,
         .lines = {{.y = accuracy}}},
        {"Accuracy against bytes", bytes_label, "Test accuracy (%)", wire_bytes,
         .x_unit = unit.bytes, .lines = {{.y = accuracy}}},
        {"Distance between ranks", "Epoch", "Euclidean distance", epoch, .whole_x = true,
         .logarithmic = true, .lines = {{.y = distance}}},
        {"Loss", served ? "Round" : "Epoch", loss, epoch, .whole_x = true,
         .lines = {{"test", test_loss}, {"training", train_loss}}},
    };
    fputs("<div class='charts'>\n", page);
    for (size_t i = 0; i < sizeof charts / sizeof charts[0]; i++)
        if (!served || charts[i].lines[0].y != distance)
            chart_write(page, &charts[i], job->history, job->epochs, served ? "round" : "epoch");
    if (served) {
        fputs("</div>\n<p>Test figures are those of the server's model. The training loss is "
              "what the round's clients reported.</p>\n",
              page);
        return;
    }
    fputs(
        "</div>\n<p>Test figures are those of the mean of the ranks' models. The distance is that "
        "of a rank's parameters from this mean, as a root mean square over the ranks. Time and "
        "bytes count the training steps alone.</p>\n",
        page);
}

static void write_epochs(FILE *page, const struct job *job)
{
    fputs("<h2>Epochs</h2>\n<div class='wide'><table id='epochs'>\n<tr><th>Epoch</th><th>Steps</th>"
          "<th>Training loss</th><th>Test loss</th><th>Test accuracy</th><th>Distance</th>"
          "<th>Sent</th><th>Communicating</th><th>Seconds</th></tr>\n",
          page);
    for (const struct train_report *row = job->history; row < job->history + job->epochs; row++)
        fprintf(page,
                "<tr><td>%" PRIu64 "</td><td>%" PRIu64 "</td><td>%.4f</td><td>%.4f</td>"
                "<td>%.2f%%</td><td>%.2e</td><td>%s</td><td>%.0f%%</td><td>%.2f</td></tr>\n",
                row->epoch, row->steps, row->train_loss, row->test_loss, 100 * row->test_accuracy,
                row->distance, size_text(row->wire_bytes).text, 100 * row->communication_share,
                row->seconds);
    fputs("</table></div>\n", page);
}

static void write_rounds(FILE *page, const struct job *job)
{
    fputs("<h2>Rounds</h2>\n<div class='wide'><table id='epochs'>\n<tr><th>Round</th>"
          "<th>Training loss</th><th>Test loss</th><th>Test accuracy</th><th>Sent</th>"
          "<th>Seconds</th></tr>\n",
          page);
    for (const struct train_report *row = job->history; row < job->history + job->epochs; row++)
        fprintf(page,
                "<tr><td>%" PRIu64 "</td><td>%.4f</td><td>%.4f</td><td>%.2f%%</td><td>%s</td>"
                "<td>%.2f</td></tr>\n",
                row->epoch, row->train_loss, row->test_loss, 100 * row->test_accuracy,
                size_text(row->wire_bytes).text, row->seconds);
    fputs("</table></div>\n", page);
}

static void write_setting(FILE *page, const char *name, const char *value)
{
    fprintf(page, "<tr><th>%s</th><td>", name);
    write_text(page, value);
    fputs("</td></tr>\n", page);
}

static void write_settings(FILE *page, const struct job *job)
{
    fputs("<h2>Settings</h2>\n<table id='settings'>\n", page);
    write_setting(page, "data", job->settings->data);
    for (size_t i = 0; i < job->facts.count; i++)
        write_setting(page, job->facts.items[i].name, job->facts.items[i].value);
    if (job->plan.resumed_steps)
        fprintf(page, "<tr><th>resumed after step</th><td>%" PRIu64 "</td></tr>\n",
                job->plan.resumed_steps);
    write_setting(page, "BLAS kernels", blas_kernels());
    write_setting(page, "parameter hash", job->outcome->parameter_hash);
    write_setting(page, "gradwire", gw_version());
    fputs("</table>\n", page);
}

static bool compose(const struct job *job, char **text, size_t *length)
{
    FILE *page = open_memstream(text, length);
    if (!page)
        return false;
    write_head(page, job);
    bool served = job->settings->algorithm->serve != NULL;
    write_summary(page, &job->outcome->last, served);
    write_charts(page, job);
    if (served)
        write_rounds(page, job);
    else
        write_epochs(page, job);
    write_settings(page, job);
    fputs("</body></html>\n", page);
    bool whole = !ferror(page);
    return fclose(page) == 0 && whole;
}

int report_write(const struct job *job, const char *path)
{
    char *text = NULL;
    size_t length = 0;
    struct atomic_file file;
    int result = compose(job, &text, &length) ? atomic_file_open(&file, path, job->failure)
                                              : FAIL_NO_MEMORY(job->failure, path);
    if (result == 0) {
        atomic_file_write(&file, text, length);
        result = atomic_file_commit(&file, job->failure);
    }
    free(text);
    return result;
}
