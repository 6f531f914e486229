/* A survey of all ranks, for people and for programs. */
#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/control/stuck.h"
#include "engine/control/survey.h"

enum {
    RANKS_LISTED_MAX = 16,
    /* Of a larger job the log has only the ranks that others wait for in the end. */
    RANKS_LOGGED_MAX = 32,
    OVER_LOGGED_MAX = 3,
};

#define JUST_TIMED_OUT (5 * GW_SECOND)

struct node {
    int next;       /* whom it waits for, or negative */
    int end;        /* where its chain ends: a rank that waits for nobody, or one of a cycle */
    int walk;       /* which found it, from 1 */
    int dependants; /* ranks whose chains end here, from outside the cycle */
    bool in_cycle;
};

static const struct gw_line *wait_of(const struct gw_answer *answer)
{
    return answer->account ? gw_wait_of(answer->account, NULL, JUST_TIMED_OUT) : NULL;
}

static void walk_from(struct node *nodes, int start)
{
    int last = start;
    for (; !nodes[last].walk && nodes[last].next >= 0; last = nodes[last].next)
        nodes[last].walk = start + 1;
    int end = nodes[last].walk && nodes[last].walk != start + 1 ? nodes[last].end : last;
    if (nodes[last].walk == start + 1)
        for (int rank = last; !nodes[rank].in_cycle; rank = nodes[rank].next)
            nodes[rank].in_cycle = true;
    for (int rank = start; rank >= 0 && nodes[rank].end < 0; rank = nodes[rank].next) {
        nodes[rank].end = end;
        nodes[end].dependants += rank != end && !nodes[rank].in_cycle;
    }
}

static struct node *link_up(const struct gw_survey *survey)
{
    struct node *nodes = calloc((size_t)survey->size, sizeof *nodes);
    for (int rank = 0; nodes && rank < survey->size; rank++) {
        const struct gw_line *wait = wait_of(&survey->answers[rank]);
        nodes[rank] = (struct node){.next = wait ? wait->peer : GW_NOBODY, .end = -1};
    }
    for (int rank = 0; nodes && rank < survey->size; rank++)
        walk_from(nodes, rank);
    return nodes;
}

/* ---- Text ---- */

static void put_dependants(FILE *file, const struct node *nodes, int end)
{
    int count = nodes[end].dependants;
    fprintf(file, " holds up rank%s", count > 1 ? "s" : "");
    for (int rank = 0, listed = 0; listed < count && listed < RANKS_LISTED_MAX; rank++)
        if (nodes[rank].end == end && rank != end && !nodes[rank].in_cycle)
            fprintf(file, "%s %d", listed++ ? "," : "", rank);
    if (count > RANKS_LISTED_MAX)
        fprintf(file, " and %d more", count - RANKS_LISTED_MAX);
    fputs(".\n", file);
}

static void put_cycle(FILE *file, const struct node *nodes, int start)
{
    int length = 1;
    fprintf(file, "A cycle of waits: %d", start);
    for (int rank = nodes[start].next; rank != start; rank = nodes[rank].next)
        if (length++ < RANKS_LISTED_MAX)
            fprintf(file, " -> %d", rank);
    if (length > RANKS_LISTED_MAX)
        fprintf(file, " -> %d more", length - RANKS_LISTED_MAX);
    fprintf(file, " -> %d.%s", start, nodes[start].dependants ? " It" : "\n");
}

static void put_summary(FILE *file, const struct node *nodes, int size)
{
    bool quiet = true;
    for (int rank = 0; rank < size; rank++) {
        const struct node *node = &nodes[rank];
        if (node->end != rank || (!node->in_cycle && !node->dependants))
            continue;
        quiet = false;
        if (node->in_cycle)
            put_cycle(file, nodes, rank);
        else
            fprintf(file, "Rank %d", rank);
        if (node->dependants)
            put_dependants(file, nodes, rank);
    }
    if (quiet)
        fputs("No rank is known to wait for a particular other.\n", file);
}

static void put_line(FILE *file, const struct gw_line *line, enum gw_deed_state state)
{
    char text[24];
    const char *peer = gw_peer_text(line->peer, text);
    double age = gw_seconds(line->since_start), since_end = gw_seconds(line->since_end);
    if (state == GW_DEED_BLOCKS) {
        fprintf(file, "  waits for %s in %s, for %.2f s\n", peer, line->what, age);
    } else if (state == GW_DEED_OPEN) {
        fprintf(file, "  has started %s with %s, %.2f s ago\n", line->what, peer, age);
    } else if (state == GW_DEED_UNREAD) {
        fprintf(file, "  has not received %s from %s\n", line->what, peer);
    } else {
        fprintf(file, "  %.2f s ago: %s", since_end, line->what);
        if (line->peer != GW_NOBODY)
            fprintf(file, " with %s", peer);
        if (line->is_call)
            fprintf(file, " %s %.2f s", line->error ? "failed after" : "took", age - since_end);
        if (line->error)
            fprintf(file, " (%s)",
                    line->error == -ETIMEDOUT ? "timed out" : strerror(-line->error));
        fputc('\n', file);
    }
}

static void put_rank(FILE *file, int rank, const struct gw_answer *answer, size_t over_max)
{
    const struct gw_account *account = answer->account;
    if (!account) {
        fprintf(file, "rank %d %s\n", rank, gw_excuse_of(answer));
        return;
    }
    fprintf(file, "rank %d, process %u on %s\n", rank, account->pid, account->host);
    if (account->counts[GW_DEED_BLOCKS] == 0)
        fputs("  is in no blocking call\n", file);
    for (unsigned state = 0; state < GW_DEED_STATES; state++) {
        size_t count = account->counts[state];
        for (size_t i = 0; i < count && (state != GW_DEED_OVER || i < over_max); i++)
            put_line(file, &account->lines[state][i], state);
        if (state != GW_DEED_OVER && account->totals[state] > count)
            fprintf(file, "  and %" PRIu64 " more such\n", account->totals[state] - count);
    }
}

static void put_text(FILE *file, const struct gw_survey *survey, const struct node *nodes,
                     bool for_log)
{
    put_summary(file, nodes, survey->size);
    for (int rank = 0, shown = 0; rank < survey->size; rank++) {
        bool matters = nodes[rank].in_cycle || nodes[rank].dependants;
        if (!for_log || survey->size <= RANKS_LOGGED_MAX || (matters && shown++ < RANKS_LOGGED_MAX))
            put_rank(file, rank, &survey->answers[rank],
                     for_log ? OVER_LOGGED_MAX : GW_LINES_PER_STATE);
    }
}

/* ---- JSON ---- */

static json_t *json_of_rank(int rank)
{
    return rank >= 0 ? json_integer(rank) : json_null();
}

static json_t *json_of_line(const struct gw_line *line, enum gw_deed_state state)
{
    json_t *object =
        json_pack("{ss so}", "operation", line->what, "peer", json_of_rank(line->peer));
    double seconds = gw_seconds(line->since_start) - gw_seconds(line->since_end);
    if (state != GW_DEED_UNREAD)
        json_object_set_new(object, "seconds", json_real(seconds));
    if (state == GW_DEED_OVER) {
        json_object_set_new(object, "seconds_ago", json_real(gw_seconds(line->since_end)));
        json_object_set_new(object, "error", json_integer(line->error));
    }
    return object;
}

static bool add_account(json_t *object, const struct gw_account *account)
{
    static const char *const names[GW_DEED_STATES] = {"blocked", "started", "unread", "last"};
    json_t *totals = json_object();
    int error = json_object_update_new(object, json_pack("{ss sI sI}", "host", account->host, "pid",
                                                         (json_int_t)account->pid, "incarnation",
                                                         (json_int_t)account->incarnation));
    for (unsigned state = 0; state < GW_DEED_STATES; state++) {
        json_t *lines = json_array();
        for (size_t i = 0; i < account->counts[state]; i++)
            error |= json_array_append_new(lines, json_of_line(&account->lines[state][i], state));
        error |= json_object_set_new(object, names[state], lines);
        error |= json_object_set_new(totals, names[state],
                                     json_integer((json_int_t)account->totals[state]));
    }
    return (error | json_object_set_new(object, "totals", totals)) == 0;
}

static bool put_json(FILE *file, int rank, const struct gw_answer *answer, const struct node *node)
{
    const char *state = !answer->account ? answer->is_gone ? "gone" : "silent"
                        : answer->account->counts[GW_DEED_BLOCKS] ? "waiting"
                                                                  : "running";
    json_t *object = json_pack("{si ss so sb si}", "rank", rank, "state", state, "waiting_for",
                               json_of_rank(node->next), "in_cycle", node->in_cycle, "holds_up",
                               node->dependants);
    bool made = answer->account
                    ? add_account(object, answer->account)
                    : json_object_set_new(object, "reason", json_string(gw_excuse_of(answer))) == 0;
    made = made && json_dumpf(object, file, JSON_COMPACT | JSON_REAL_PRECISION(9)) == 0;
    json_decref(object);
    return made && fputc('\n', file) != EOF;
}

/* ---- The calls ---- */

/* NULL when memory has run out. */
static char *compose(const struct gw_survey *survey, gw_report_format format, bool for_log)
{
    char *text = NULL;
    size_t bytes;
    struct node *nodes = link_up(survey);
    FILE *file = nodes ? open_memstream(&text, &bytes) : NULL;
    bool made = file != NULL;
    if (made && format == GW_REPORT_TEXT)
        put_text(file, survey, nodes, for_log);
    for (int rank = 0; made && format == GW_REPORT_JSON && rank < survey->size; rank++)
        made = put_json(file, rank, &survey->answers[rank], &nodes[rank]);
    made = made && !ferror(file);
    if (file && fclose(file) != 0)
        made = false;
    free(nodes);
    if (!made)
        free(text);
    return made ? text : NULL;
}

void gw_report_log(const struct gw_survey *survey)
{
    char *text = compose(survey, GW_REPORT_TEXT, true), *rest = NULL;
    if (!text)
        return;
    gw_log(GW_LOG_WARN,
           "rank %d has waited for GW_OP_TIMEOUT, and finds the job so:", survey->world->rank);
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        gw_log(GW_LOG_WARN, "  %s", line);
    free(text);
}

static int check(gw_report_format format, char **report)
{
    if (!report)
        return gw_fail(-EINVAL, "a report needs a place for its text, not NULL");
    *report = NULL;
    if (format != GW_REPORT_TEXT && format != GW_REPORT_JSON)
        return gw_fail(-EINVAL, "%d is not a format; pass GW_REPORT_TEXT or GW_REPORT_JSON",
                       (int)format);
    return 0;
}

static int conclude(struct gw_survey *survey, int error, gw_report_format format, char **report)
{
    if (!error) {
        gw_survey_ask(survey, 0, survey->size, GW_WISH_ACCOUNT, gw_now() + survey->patience);
        *report = compose(survey, format, false);
        error = *report ? 0 : gw_fail_system(ENOMEM, "write a report");
    }
    gw_survey_close(survey);
    return error;
}

int gw_report(gw_comm *comm, gw_report_format format, double timeout, char **report)
{
    int error = check(format, report);
    if (error || (error = gw_comm_check(comm)))
        return error;
    struct gw_survey survey;
    return conclude(&survey, gw_survey_open(&survey, comm->world, timeout), format, report);
}

int gw_report_from_outside(const gw_config *config, const char *host, gw_report_format format,
                           double timeout, char **report)
{
    int error = check(format, report);
    if (error)
        return error;
    struct gw_survey survey;
    return conclude(&survey, gw_survey_open_outside(&survey, config, host, timeout), format,
                    report);
}
