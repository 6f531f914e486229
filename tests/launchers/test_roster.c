/* The files of GW_MEMBERS. No name in them is looked up. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "engine/control/roster.h"
#include "engine/core/config.h"

static const char *file_of(const char *text, size_t bytes)
{
    static char path[64];
    static int fd = -1;
    if (fd < 0)
        fd = memfd_create("members", MFD_CLOEXEC);
    assert_int_equal(ftruncate(fd, 0), 0);
    assert_int_equal(pwrite(fd, text, bytes, 0), bytes);
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    return path;
}

static void expect_refusal(const char *path, int error, const char *words)
{
    struct gw_roster roster;
    int result = gw_roster_read(path, &roster);
    free(roster.machines);
    if (result != error || !strstr(gw_last_error(), words))
        fail_msg("wanted \"%s\", got %d: %s", words, result, gw_last_error());
}

static void every_form_is_read(void **state)
{
    (void)state;
    /* The file; host:port*ranks of each machine */
    static const char *const cases[][2] = {
        {"{\"0\": \"localhost\"}", "localhost:0*0 "},
        {"\xef\xbb\xbf\r\n{\"1\": \"b\",\r\n \"0\": \"fd00::1\"}\r\n", "fd00::1:0*0 b:0*0 "},
        {"10.0.0.1 30050 2\n10.0.0.2 30050 3", "10.0.0.1:30050*2 10.0.0.2:30050*3 "},
        {"127.0.0.1 7000 2\n127.0.0.1 7002 1\n", "127.0.0.1:7000*2 127.0.0.1:7002*1 "},
        {"1 b 50051\n0 a 50050\n", "a:50050*1 b:50051*1 "},
        {"a\nb 7\n", "a:0*0 b:7*0 "},
        {"a\na\n", "a:0*0 a:0*0 "},
        {"\xef\xbb\xbf# two\r\n\r\n a\t7  # first\r\nb,8\rc\r\n\n", "a:7*0 b:8*0 c:0*0 "},
        {"a 65535 1", "a:65535*1 "},
        {"\"a\";\"7\";\r\n;;\r\n'b';8;", "a:7*0 b:8*0 "},
        {"Our machines,,\n,,\nHost,Port,Count\na,7,2\n", "a:7*2 "},
        {"id\thost\tport\n0\ta\t7\n", "a:7*1 "},
        {"sep=;\ncount;host;port\n2;a;7\n", "a:7*2 "},
        {"host 7\nip 8\n", "host:7*0 ip:8*0 "},
        {"ip\n10.0.0.1\n", "10.0.0.1:0*0 "},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        struct gw_roster roster;
        if (gw_roster_read(file_of(cases[i][0], strlen(cases[i][0])), &roster))
            fail_msg("%s: %s", cases[i][0], gw_last_error());
        char found[200] = "";
        for (const struct gw_machine *at = roster.machines; at < roster.machines + roster.count;
             at++)
            snprintf(found + strlen(found), sizeof found - strlen(found), "%s:%u*%u ", at->host,
                     at->port, at->ranks);
        free(roster.machines);
        assert_string_equal(found, cases[i][1]);
    }
}

static void every_field_is_checked(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", "0 machines"},
        {"# none\n", "0 machines"},
        {"{}", "0 machines"},
        {"[\"a\"]", "write an object"},
        {"{\"0\": \"a\",\n}", "line 2"},
        {"{\"0\": \"a\", \"0\": \"b\"}", "duplicate"},
        {"{\"0\": \"a\", \"00\": \"b\"}", "id 0 is there twice"},
        {"{\"0\": \"a\", \"2\": \"b\"}", "\"2\" is no id"},
        {"{\"-1\": \"a\"}", "\"-1\" is no id"},
        {"{\"0\": 7}", "machine 0: its host is no string"},
        {"{\"0\": \"\"}", "\"\" is no host"},
        {"{\"0\": \"a:9000\"}", "without a port"},
        {"{\"0\": \"a\\u0000b\"}", "line 1"},
        {"{\"0\": \"localhost\", \"1\": \"b\"}", "cannot reach localhost"},
        {"a\n\n10.0.0.256", "line 3: \"10.0.0.256\" is no host"},
        {"10.1", "no host"},
        {"010.0.0.1", "no host"},
        {"0.0.0.0", "no host"},
        {"0 a", "\"0\" is no host"},
        {"a 0", "no port"},
        {"a 65536", "no port"},
        {"a -1", "no port"},
        {"a 7 0", "no count"},
        {"a 7 1.5", "no count"},
        {"a 65535 2", "no count"},
        {"a 1 65535\nb 1 2", "too many ranks"},
        {"a 7 1 1", "4 fields"},
        {"Our machines\na 7", "If the line is a title"},
        {"a 7\nhost port\nb 7", "line 2: \"port\" is no port"},
        {"host,count\na,4", "line 1: these columns make no form"},
        {"host,port,gpus\na,7,4", "line 1: these columns make no form"},
        {"host,port\n0,a,4", "line 2: it reads as \"id host port\""},
        {"a 7 1\r\nb 7", "line 2: it reads as \"host [port]\""},
        {"0 a 7\n0 b 7", "twice"},
        {"1 a 7\n2 b 7", "\"2\" is no id"},
        {"a 7 2\nb 7 2\na 8 2", "a has the port 8 twice"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++)
        expect_refusal(file_of(cases[i][0], strlen(cases[i][0])), -EINVAL, cases[i][1]);
    char name[GW_HOST_MAX];
    memset(name, 'n', sizeof name);
    expect_refusal(file_of(name, sizeof name), -EINVAL, "no host");
    expect_refusal(file_of("a\0\n\0", 4), -EINVAL, "UTF-8");
    expect_refusal(file_of("\xff\xfe"
                           "a\0",
                           4),
                   -EINVAL, "is in UTF-16");
    expect_refusal("/dev/zero", -EINVAL, "plain file");
    const char *huge = file_of("a", 1);
    assert_int_equal(truncate(huge, (16 << 20) + 1), 0);
    expect_refusal(huge, -EINVAL, "up to 16 MiB");
    expect_refusal("/", -EISDIR, "plain file");
    expect_refusal("/no/such/file", -ENOENT, "every host needs the file");
}

static int apply(const char *text, const char *size, const char *place)
{
    clearenv();
    setenv("GW_MEMBERS", file_of(text, strlen(text)), 1);
    setenv("GW_RANK", "1", 1);
    setenv("GW_SIZE", size, 1);
    gw_config *settings;
    assert_int_equal(gw_config_resolve(NULL, &settings), 0);
    int result = gw_roster_apply(settings, 0);
    if (result == 0) {
        assert_string_equal(gw_config_text(settings, "GW_RENDEZVOUS"), place);
        result = (int)gw_config_number(settings, "GW_SIZE");
    }
    gw_config_free(settings);
    return result;
}

static void a_file_gives_the_size_and_the_rendezvous(void **state)
{
    (void)state;
    const char *json = "{\"0\": \"127.0.0.1\", \"1\": \"127.0.0.2\"}";
    assert_int_equal(apply(json, "", "127.0.0.1:9001"), 2);
    assert_int_equal(apply(json, "6", "127.0.0.1:9001"), 6);
    assert_int_equal(apply(json, "5", ""), -EINVAL);
    assert_int_equal(apply("::1\n::1", "", "[::1]:30050"), 2);
    assert_int_equal(apply("127.0.0.1 7000 3", "", "127.0.0.1:7000"), 3);
    assert_int_equal(apply("127.0.0.1 7000 3", "6", ""), -EINVAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_form_is_read),
        cmocka_unit_test(every_field_is_checked),
        cmocka_unit_test(a_file_gives_the_size_and_the_rendezvous),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
