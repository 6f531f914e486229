/* What describes a job: graphs by name and from files, files of machines, and lists of hosts. */
#include <stdlib.h>
#include <string.h>

#include "engine/control/roster.h"
#include "engine/core/error.h"
#include "engine/core/hostlist.h"
#include "tests/fuzz/library.h"

enum {
    RANKS_MAX = 32
};

static void sow_texts(const char *const *texts, size_t count, const char *prefix)
{
    for (size_t i = 0; i < count; i++) {
        fuzz_put_text(prefix);
        fuzz_put_text(texts[i]);
        fuzz_end_seed();
    }
}

/* ---- Graphs ---- */

static void start_graphs(void)
{
    gw_log_set_level(-1);
}

static bool is_among(int rank, const gw_neighbour *neighbours, int count)
{
    for (int i = 0; i < count; i++)
        if (neighbours[i].rank == rank)
            return true;
    return false;
}

static void check_rank(gw_topology *topology, int size, uint64_t round, int rank)
{
    gw_neighbour sources[RANKS_MAX], targets[RANKS_MAX];
    int count = gw_topology_sources(topology, round, rank, sources, RANKS_MAX);
    FUZZ_CHECK(count >= 0 && count < size);
    double weight = 0;
    for (int i = 0; i < count; i++) {
        int source = sources[i].rank;
        FUZZ_CHECK(source > (i ? sources[i - 1].rank : -1) && source < size && source != rank);
        FUZZ_CHECK(sources[i].weight > 0 && (weight += sources[i].weight) < 1);
        FUZZ_CHECK(is_among(rank, targets,
                            gw_topology_targets(topology, round, source, targets, RANKS_MAX)));
    }
}

static bool open_graph(const char *name, int size, uint64_t seed)
{
    gw_topology *topology;
    if (!succeeded(gw_topology_open(name, size, seed, &topology)))
        return false;
    for (int rank = 0; rank < size; rank++)
        check_rank(topology, size, seed % 5, rank);
    gw_topology_close(topology);
    return true;
}

static bool run_name(struct fuzz_input *input)
{
    int size = 1 + (int)(fuzz_number(input, 1) % RANKS_MAX);
    uint64_t seed = fuzz_number(input, 1);
    const char *name = fuzz_string(*input);
    /* No file outside the scratch folder. */
    return !strchr(name, '/') && open_graph(name, size, seed);
}

static void sow_names(void)
{
    static const char *const with_arguments[] = {"torus:2x4", "small-world:4:0.25"};
    for (size_t i = 0; gw_graph_name(i); i++)
        sow_texts(&(const char *){gw_graph_name(i)}, 1, "\7\1");
    sow_texts(with_arguments, FUZZ_COUNT(with_arguments), "\7\1");
}

static bool run_file(struct fuzz_input *input)
{
    static const char *const names[] = {"file:graph", "directed:graph", "adjacency:graph"};
    int size = 1 + (int)(fuzz_number(input, 1) % RANKS_MAX);
    fuzz_write_file("graph", input->data, input->bytes);
    bool accepted = false;
    for (size_t i = 0; i < FUZZ_COUNT(names); i++)
        accepted |= open_graph(names[i], size, 0);
    return accepted;
}

static void sow_files(void)
{
    static const char *const files[] = {
        "0 1\n1 2\n2 0\n",
        "3\n0 1\n1 2\n",
        "\xef\xbb\xbf# a title\r\n% too\r\nsource,target,weight\r\n0,1,0.5\r\n1,2,1\r\n",
        "id;\"to\";from\n0;1;0\n1;2.0;1\n",
        "0 1 {'weight': np.float64(0.5)}\n1 2e0 {}\n",
        "3\n1 2\n0 2\n0 1\n",
        "0 1 2\n1 2\n2\n",
        "0\n1\n2\n", /* no edge at all */
    };
    sow_texts(files, FUZZ_COUNT(files), "\2");
}

/* ---- GW_MEMBERS. Reading it looks up no name. ---- */

static bool run_roster(struct fuzz_input *input)
{
    const char *path = fuzz_number(input, 1) == 'j' ? "members.json" : "members";
    fuzz_write_file(path, input->data, input->bytes);
    struct gw_roster roster;
    bool accepted = succeeded(gw_roster_read(path, &roster));
    FUZZ_CHECK(!accepted || roster.count > 0);
    for (uint32_t i = 0; accepted && i < roster.count; i++) {
        const struct gw_machine *machine = &roster.machines[i];
        FUZZ_CHECK(*machine->host && memchr(machine->host, '\0', sizeof machine->host));
        FUZZ_CHECK(!machine->ranks == !roster.machines->ranks);
        FUZZ_CHECK(machine->port + (uint64_t)machine->ranks <= UINT16_MAX + 1);
    }
    free(roster.machines);
    return accepted;
}

static void sow_rosters(void)
{
    static const char *const files[] = {
        "j{\"0\": \"192.0.2.1\", \"1\": \"node-b\"}",
        " 192.0.2.1\n192.0.2.2 30050\n",
        " 2001:db8::1 30050 2\n2001:db8::1 30052 1 # the second\n",
        " 1 localhost 4001\n0 127.0.0.1 4000\n",
        " our machines\nport,host,slots\n4000,a,2\n4000,b,2\n",
    };
    sow_texts(files, FUZZ_COUNT(files), "");
}

/* ---- Slurm's lists of hosts ---- */

static bool run_hosts(struct fuzz_input *input)
{
    uint64_t nth = fuzz_number(input, 4);
    const char *list = fuzz_string(*input);
    char *host = fuzz_alloc(GW_HOST_MAX);
    int whole = gw_hostlist_nth(list, UINT64_MAX, host), found = gw_hostlist_nth(list, nth, host);
    FUZZ_CHECK(whole <= 0);
    if (found <= 0)
        return false;
    FUZZ_CHECK(*host && !host[strcspn(host, "[], ")]);
    FUZZ_CHECK(nth == 0 || gw_hostlist_nth(list, nth - 1, host) != 0);
    return true;
}

static void sow_hosts(void)
{
    fuzz_put_number(9, 4);
    fuzz_put_text("login,node[01-04,7],rack[1-2]n[1-8]");
    fuzz_end_seed();
}

const struct fuzz_part fuzz_parts[] = {
    {"name", start_graphs, sow_names, run_name},
    {"file", NULL, sow_files, run_file},
    {"members", NULL, sow_rosters, run_roster},
    {"hosts", NULL, sow_hosts, run_hosts},
    {0},
};
