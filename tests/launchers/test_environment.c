/* What gw_open() makes of the variables that launchers set. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "engine/core/config.h"
#include "engine/core/launcher.h"

#define TORCHRUN                                                                                   \
    "RANK=5 WORLD_SIZE=16 LOCAL_WORLD_SIZE=8 MASTER_ADDR=head MASTER_PORT=29500 "                  \
    "TORCHELASTIC_RUN_ID=run "
#define MPIRUN                                                                                     \
    "OMPI_COMM_WORLD_RANK=2 OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_LOCAL_SIZE=4 "                  \
    "PMIX_NAMESPACE=99 "
#define HYDRA "PMI_RANK=1 PMI_SIZE=3 MPI_LOCALNRANKS=3 "
#define BATCH "SLURM_JOB_ID=41 SLURM_PROCID=0 SLURM_NTASKS=8 SLURM_JOB_NODELIST=gpu[01-04] "
#define SRUN                                                                                       \
    BATCH "SLURM_PROCID=3 SLURM_STEP_ID=2 SLURM_STEP_NUM_TASKS=6 SLURM_STEP_NODELIST=gpu[02-04] "

static void environment(const char *assignments)
{
    char copy[1024], *rest;
    snprintf(copy, sizeof copy, "%s", assignments);
    clearenv();
    for (char *at = strtok_r(copy, " ", &rest); at; at = strtok_r(NULL, " ", &rest)) {
        char *value = at + strcspn(at, "=");
        *value++ = '\0';
        setenv(at, value, 1);
    }
}

static const char *value(const char *name)
{
    return gw_setting_value(NULL, name, NULL);
}

static const char *origin(const char *name)
{
    const char *found;
    gw_setting_value(NULL, name, &found);
    return found;
}

static struct gw_port_range ports(void)
{
    struct gw_port_range range = {0};
    const char *colon = strrchr(value("GW_RENDEZVOUS"), ':');
    assert_true(colon && gw_port_range_parse(colon + 1, &range));
    return range;
}

static void each_environment_gives_its_place_in_the_job(void **state)
{
    (void)state;
    /* The environment; the origin of the rank; rank/size@host */
    static const char *const cases[][3] = {
        {"", "default", "/@"},
        {TORCHRUN, "torchrun", "5/16@head"},
        {TORCHRUN "LOCAL_WORLD_SIZE=16", "torchrun", "5/16@127.0.0.1"},
        {TORCHRUN "MASTER_ADDR=localhost", "torchrun", "5/16@0.0.0.0"},
        {TORCHRUN "MASTER_ADDR=fd00::1", "torchrun", "5/16@[fd00::1]"},
        {"RANK=1 WORLD_SIZE=2 MASTER_ADDR=localhost", "torchrun", "1/2@localhost"},
        {"RANK=1", "default", "/@"},
        {MPIRUN, "mpirun", "2/4@127.0.0.1"},
        {MPIRUN "OMPI_COMM_WORLD_LOCAL_SIZE=2", "mpirun", "2/4@"},
        {MPIRUN "OMPI_COMM_WORLD_LOCAL_SIZE=2 MASTER_ADDR=head", "mpirun", "2/4@head"},
        {HYDRA, "pmi", "1/3@127.0.0.1"},
        {"PMI_RANK=1 PMI_SIZE=3", "pmi", "1/3@"},
        {SRUN, "srun", "3/6@gpu02"},
        {SRUN "SLURM_STEP_NUM_TASKS=", "srun", "3/8@gpu02"},

        /* Shells that Slurm starts */
        {BATCH, "default", "/@"},
        {SRUN "SLURM_STEP_ID=4294967290", "default", "/@"},
        {SRUN "SLURM_STEP_ID=-5", "default", "/@"},

        /* One launcher inside another */
        {SRUN TORCHRUN, "torchrun", "5/16@head"},
        {MPIRUN TORCHRUN, "torchrun", "5/16@head"},
        {SRUN MPIRUN, "mpirun", "2/4@127.0.0.1"},
        {SRUN HYDRA, "pmi", "1/3@127.0.0.1"},
        {SRUN "PMI_RANK=3 PMI_SIZE=6", "srun", "3/6@gpu02"},
        {SRUN "WORLD_SIZE=6 MASTER_ADDR=gpu01", "srun", "3/6@gpu02"},
        {SRUN TORCHRUN "GW_LAUNCHER=srun", "srun", "3/6@gpu02"},
        {SRUN TORCHRUN "GW_LAUNCHER=none", "default", "/@"},

        /* Settings win */
        {SRUN "GW_RENDEZVOUS=other:7", "srun", "3/6@other"},
        {SRUN "GW_RANK=4", "environment", "4/6@gpu02"},
        {SRUN "GW_RANK=3 GW_SIZE=6", "environment", "3/6@gpu02"},
        {SRUN "GW_RANK=1 GW_SIZE=2", "environment", "1/2@"},
        {SRUN "GW_SIZE=1", "default", "/1@"},
        {SRUN "GW_MEMBERS=file", "srun", "3/6@"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        environment(cases[i][0]);
        gw_config *resolved;
        assert_int_equal(gw_config_resolve(NULL, &resolved), 0);
        const char *place = gw_config_text(resolved, "GW_RENDEZVOUS"), *colon = strrchr(place, ':');
        char found[400];
        snprintf(found, sizeof found, "%s/%s@%.*s", gw_config_text(resolved, "GW_RANK"),
                 gw_config_text(resolved, "GW_SIZE"), colon ? (int)(colon - place) : 0, place);
        assert_string_equal(place, value("GW_RENDEZVOUS"));
        gw_config_free(resolved);
        if (strcmp(found, cases[i][2]) != 0 || strcmp(origin("GW_RANK"), cases[i][1]) != 0)
            fail_msg("%s gives %s from %s", cases[i][0], found, origin("GW_RANK"));
    }
}

static void a_job_id_is_shared_by_its_ranks_and_by_no_other_job(void **state)
{
    (void)state;
    /* A rank; another of its job; one of another job */
    static const char *const cases[][3] = {
        {SRUN, SRUN "SLURM_PROCID=0", SRUN "SLURM_STEP_ID=3"},
        {SRUN, SRUN "SLURM_PROCID=1", SRUN "SLURM_JOB_ID=42"},
        {MPIRUN, SRUN MPIRUN, MPIRUN "PMIX_NAMESPACE=100"},
        {TORCHRUN, TORCHRUN "TORCHELASTIC_RESTART_COUNT=1", TORCHRUN "MASTER_PORT=29501"},
        {TORCHRUN, TORCHRUN "MASTER_ADDR=localhost", TORCHRUN "TORCHELASTIC_RUN_ID=other"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        char job[200];
        environment(cases[i][0]);
        snprintf(job, sizeof job, "%s", value("GW_JOB"));
        unsigned port = ports().low;
        environment(cases[i][1]);
        assert_string_equal(value("GW_JOB"), job);
        assert_int_equal(ports().low, port);
        environment(cases[i][2]);
        assert_string_not_equal(value("GW_JOB"), job);
        assert_int_not_equal(ports().low, port);
    }
}

/* Such ranks may be in different steps or jobs of the launcher. */
static void a_job_that_the_settings_describe_takes_no_id(void **state)
{
    (void)state;
    environment(SRUN "GW_RANK=3 GW_SIZE=6 GW_RENDEZVOUS=head:7");
    assert_string_equal(value("GW_JOB"), "");
    environment(SRUN "GW_JOB=mine");
    assert_string_equal(value("GW_JOB"), "mine");
}

static void without_an_id_pmi_takes_the_maker_of_its_socket(void **state)
{
    (void)state;
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    char text[100];
    snprintf(text, sizeof text, HYDRA "PMI_FD=%d", ends[0]);
    environment(text);
    snprintf(text, sizeof text, "pmi-pid%d", getpid());
    assert_string_equal(value("GW_JOB"), text);
    close(ends[0]);
    close(ends[1]);
}

static void a_jobs_ports_stay_in_their_range(void **state)
{
    (void)state;
    for (int id = 0; id < 2000; id++) {
        char job[16];
        snprintf(job, sizeof job, "%d", id);
        struct gw_port_range usual = gw_job_ports(job, ""), top = gw_job_ports(job, "65510-65535");
        assert_true(usual.low >= 20000 && usual.high == usual.low + 7 && usual.high < 28000);
        assert_true(top.low >= 65510 && top.high == top.low + 7);
    }
    environment(SRUN "GW_PORT_RANGE=5000-5002");
    assert_string_equal(value("GW_RENDEZVOUS"), "gpu02:5000-5002");
}

static void values_from_a_launcher_outlast_later_calls(void **state)
{
    (void)state;
    environment(SRUN);
    const char *rank = value("GW_RANK"), *size = value("GW_SIZE");
    gw_config *config;
    assert_int_equal(gw_config_new(&config), 0);
    assert_int_equal(gw_config_set(config, "GW_SIZE", "1"), 0);
    assert_string_equal(gw_setting_value(config, "GW_RANK", NULL), "");
    gw_config_free(config);
    assert_string_equal(rank, "3");
    assert_string_equal(size, "6");
}

static void nonsense_is_refused_by_the_variables_name(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {TORCHRUN "RANK=-1", "RANK is \"-1\""},
        {TORCHRUN "RANK=16", "WORLD_SIZE is \"16\""},
        {TORCHRUN "WORLD_SIZE=18446744073709551632", "WORLD_SIZE"},
        {SRUN "SLURM_STEP_NUM_TASKS=6x", "SLURM_STEP_NUM_TASKS is \"6x\""},
        {BATCH "GW_LAUNCHER=srun", "GW_LAUNCHER is srun"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        gw_config *resolved;
        environment(cases[i][0]);
        assert_int_equal(gw_config_resolve(NULL, &resolved), -EINVAL);
        assert_non_null(strstr(gw_last_error(), cases[i][1]));
    }
}

static int never_gather(void *context, const void *mine, void *all, size_t bytes)
{
    (void)context, (void)mine, (void)all, (void)bytes;
    fail_msg("the callback is a collective, and a check must not make it");
    return -EIO;
}

static void asking_about_a_job_disturbs_nothing(void **state)
{
    (void)state;
    environment("GW_RANK=1 GW_SIZE=2 GW_KEY=secret");
    assert_int_equal(gw_job_check(NULL, NULL, 0), -EINVAL);
    setenv("GW_MEMBERS", "/no/such/file", 1);
    assert_string_equal(value("GW_RENDEZVOUS"), "");
    assert_non_null(strstr(gw_last_error(), "GW_RENDEZVOUS is not set"));
    unsetenv("GW_MEMBERS");

    gw_config *config;
    char detail[12];
    assert_int_equal(gw_config_new(&config), 0);
    assert_int_equal(gw_config_set_allgather(config, never_gather, NULL), 0);
    assert_int_equal(gw_job_check(config, detail, sizeof detail), 0);
    assert_string_equal(detail, "rank 1 of 2");
    gw_config_free(config);
}

static void node_lists_give_their_first_name(void **state)
{
    (void)state;
    static const char *const good[][2] = {
        {"a", "a"},
        {"a-1.x,b", "a-1.x"},
        {"n[007-012,20],m1", "n007"},
        {"n[9,3]", "n9"},
        {"r[1-2]n[03-04]-ib", "r1n03-ib"},
        {"login,n[1-2]", "login"},
        {"10.0.0.[5-6]", "10.0.0.5"},
    };
    static const char *const bad[] = {"",     ",a", "n[",     "n[]", "n[1-2",
                                      "n[a]", "n]", "n[[1]]", "a b"};
    char host[GW_HOST_MAX], longest[GW_HOST_MAX + 1] = "";
    for (size_t i = 0; i < sizeof good / sizeof good[0]; i++) {
        assert_true(gw_first_node(good[i][0], host));
        assert_string_equal(host, good[i][1]);
    }
    for (size_t i = 0; i < sizeof bad / sizeof bad[0]; i++)
        assert_false(gw_first_node(bad[i], host));
    memset(longest, 'n', GW_HOST_MAX);
    assert_false(gw_first_node(longest, host));
    assert_true(gw_first_node(longest + 1, host));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_environment_gives_its_place_in_the_job),
        cmocka_unit_test(a_job_id_is_shared_by_its_ranks_and_by_no_other_job),
        cmocka_unit_test(a_job_that_the_settings_describe_takes_no_id),
        cmocka_unit_test(without_an_id_pmi_takes_the_maker_of_its_socket),
        cmocka_unit_test(a_jobs_ports_stay_in_their_range),
        cmocka_unit_test(values_from_a_launcher_outlast_later_calls),
        cmocka_unit_test(nonsense_is_refused_by_the_variables_name),
        cmocka_unit_test(asking_about_a_job_disturbs_nothing),
        cmocka_unit_test(node_lists_give_their_first_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
