/* Where the ranks meet, and the address that this rank tells the others. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/control/interface.h"
#include "engine/control/rendezvous.h"
#include "engine/core/config.h"

#define PLACE_REMEDY "set it to host:port, with rank 0's host and a free port from 1 to 65535"

static const char *setting(const struct gw_meeting *meeting, const char *name)
{
    return gw_config_text(meeting->comm->settings, name);
}

static int take_named_address(const char *named, union gw_address *own)
{
    if (!gw_address_parse(named, own) || gw_address_is_wildcard(own))
        return gw_fail(-EINVAL, "GW_ADDRESS is \"%.100s\"; set it to an IP address of this host",
                       named);
    if (!gw_address_is_local(own))
        return gw_fail(-EADDRNOTAVAIL,
                       "%.100s is not an address of this host; set GW_ADDRESS to one that `ip "
                       "address` shows, or unset it",
                       named);
    return 0;
}

/* ---- With the host program's all-gather ---- */

/* Every version of the protocol keeps the size of this, and the place of its first field. */
struct whereabouts {
    uint32_t version;
    struct gw_key network;
    struct gw_card guess; /* only its address counts, and only with a port */
};

/* Equal for two ranks exactly if they share a loopback interface. */
static struct gw_key identify_network(void)
{
    struct {
        char boot[40];
        uint64_t namespace;
    } identity = {0};
    int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    if (fd < 0 || read(fd, identity.boot, sizeof identity.boot) <= 0)
        gethostname(identity.boot, sizeof identity.boot);
    if (fd >= 0)
        close(fd);
    struct stat status;
    if (stat("/proc/thread-self/ns/net", &status) == 0)
        identity.namespace = status.st_ino;
    return gw_key_derive(NULL, &identity, sizeof identity);
}

static int compare_whereabouts(struct gw_meeting *meeting, bool *one_host, struct gw_card *first)
{
    const char *named = setting(meeting, "GW_ADDRESS");
    struct whereabouts ours = {.version = GW_PROTOCOL_VERSION, .network = identify_network()};
    union gw_address guess;
    if (*named ? gw_address_parse(named, &guess)
               : gw_interface_choose(setting(meeting, "GW_INTERFACE"), NULL, &guess) == 0) {
        gw_address_set_port(&guess, 1);
        gw_card_set_address(&ours.guess, &guess);
    }
    struct whereabouts *all = calloc((size_t)meeting->comm->size, sizeof *all);
    if (!all)
        return gw_fail_system(ENOMEM, "meet the other ranks");
    int error = gw_meeting_allgather(meeting, &ours, all, sizeof ours);
    for (int rank = 0; !error && rank < meeting->comm->size; rank++)
        if (all[rank].version != ours.version && all[meeting->comm->rank].version == ours.version)
            error = gw_fail(-EPROTO,
                            "rank %d speaks version %u of the protocol, but rank %d version %u; "
                            "run the same version of gradwire on all ranks",
                            rank, all[rank].version, meeting->comm->rank, ours.version);
    *one_host = true;
    for (int rank = 0; rank < meeting->comm->size; rank++)
        *one_host &= memcmp(&all[rank].network, &ours.network, sizeof ours.network) == 0;
    *first = all[0].guess;
    free(all);
    return error;
}

static int locate_by_allgather(struct gw_meeting *meeting, union gw_address *own)
{
    bool one_host = false;
    struct gw_card first = {0};
    int error = compare_whereabouts(meeting, &one_host, &first);
    if (error)
        return error;
    if (*setting(meeting, "GW_ADDRESS"))
        return take_named_address(setting(meeting, "GW_ADDRESS"), own);
    *own = gw_address_loopback(AF_INET);
    if (one_host)
        return 0;
    union gw_address rank_zero = gw_card_address(&first), routed;
    bool has_route = first.port && gw_address_towards(&rank_zero, &routed) == 0;
    return gw_interface_choose(setting(meeting, "GW_INTERFACE"), has_route ? &routed : NULL, own);
}

/* ---- With a rendezvous ---- */

static int name_the_missing_setting(const gw_config *settings)
{
    const char *launcher = settings->launcher;
    if (!launcher)
        return gw_fail(-EINVAL, "GW_RENDEZVOUS is not set; " PLACE_REMEDY
                                ", or start the job with `gradwire run`");
    const char *how = !strcmp(launcher, "mpirun") ? ", as in mpirun -x GW_RENDEZVOUS=node1:29600"
                      : !strcmp(launcher, "pmi") ? ", as in mpiexec -genv GW_RENDEZVOUS node1:29600"
                      : !strcmp(launcher, "srun") ? "; SLURM_STEP_NODELIST is missing or malformed"
                                                  : ", or set MASTER_ADDR";
    return gw_fail(-EINVAL,
                   "GW_RENDEZVOUS is not set, and %s does not say where rank 0 is; " PLACE_REMEDY
                   "%s",
                   launcher, how);
}

/* "host" or "[host]", then nothing, ":port" or ":low-high". */
static bool split(const char *text, struct gw_place *place)
{
    bool bracket = *text == '[';
    const char *host = text + bracket;
    size_t length = strcspn(host, bracket ? "]" : ":");
    const char *rest = host + length;
    if (length == 0 || length >= sizeof place->host || (bracket && *rest++ != ']'))
        return false;
    snprintf(place->host, sizeof place->host, "%.*s", (int)length, host);
    return !*rest || (*rest == ':' && gw_port_range_parse(rest + 1, &place->ports));
}

static int read_place(struct gw_meeting *meeting)
{
    struct gw_place *place = &meeting->place;
    const char *text = setting(meeting, "GW_RENDEZVOUS"), *job = setting(meeting, "GW_JOB");
    if (!*text)
        return name_the_missing_setting(meeting->comm->settings);
    if (!split(text, place) || (!place->ports.low && !*job))
        return gw_fail(-EINVAL, "GW_RENDEZVOUS is \"%.100s\"; " PLACE_REMEDY "%s", text,
                       strchr(text, ':') != strrchr(text, ':') ? ", and IPv6 in [brackets]" : "");
    if (!place->ports.low)
        place->ports = gw_job_ports(job, setting(meeting, "GW_PORT_RANGE"));
    if (place->ports.high - place->ports.low >= GW_MEETING_PORTS_MAX)
        return gw_fail(-EINVAL,
                       "GW_RENDEZVOUS is \"%.100s\"; give it at most %d ports, since the ranks try "
                       "each of them",
                       text, GW_MEETING_PORTS_MAX);
    if (place->ports.high > place->ports.low)
        place->store_port = gw_store_port();
    place->sign = gw_job_sign(job);
    return 0;
}

static int find_place(struct gw_meeting *meeting)
{
    struct gw_place *place = &meeting->place;
    int error =
        gw_address_resolve(place->host, meeting->deadline, "GW_RENDEZVOUS", &place->address);
    if (error)
        return error;
    place->named =
        !gw_address_parse(place->host, &(union gw_address){0}) && !gw_host_is_loopback(place->host);
    place->everywhere = place->named || gw_address_is_wildcard(&place->address);
    if (gw_address_is_wildcard(&place->address))
        place->address = gw_address_loopback(place->address.any.sa_family);
    gw_address_set_port(&place->address,
                        (uint16_t)(place->ports.low + (place->ports.low == place->store_port)));
    char text[GW_PLACE_TEXT_MAX];
    if (meeting->comm->rank == 0 && !gw_address_is_local(&place->address))
        return gw_fail(-EADDRNOTAVAIL,
                       "the rendezvous %s is not an address of rank 0's host; start rank 0 there, "
                       "or set GW_RENDEZVOUS to an address that `ip address` shows here",
                       gw_place_text(place, text));
    return 0;
}

static int choose_own_address(struct gw_meeting *meeting, union gw_address *own)
{
    const struct gw_place *place = &meeting->place;
    const char *named = setting(meeting, "GW_ADDRESS"), *list = setting(meeting, "GW_INTERFACE");
    if (*named)
        return take_named_address(named, own);
    union gw_address routed;
    char text[GW_PLACE_TEXT_MAX];
    int error = gw_address_towards(&place->address, &routed);
    if (error)
        return gw_fail(error, "there is no route to the rendezvous %s (%s); check GW_RENDEZVOUS",
                       gw_place_text(place, text), strerror(-error));
    bool beside_rank_zero = gw_address_is_loopback(&place->address);
    if (*list && (!beside_rank_zero || place->everywhere))
        return gw_interface_choose(list, &routed, own);
    /* Only the other hosts know by which address they reach this one. */
    *own = beside_rank_zero && place->everywhere ? gw_interface_wildcard(routed.any.sa_family)
                                                 : routed;
    return 0;
}

int gw_meeting_locate(struct gw_meeting *meeting, union gw_address *own)
{
    if (meeting->comm->settings->allgather)
        return locate_by_allgather(meeting, own);
    int error = read_place(meeting);
    if (error || (error = find_place(meeting)) || (error = choose_own_address(meeting, own)))
        return error;
    if (gw_address_is_loopback(own) && !gw_address_is_local(&meeting->place.address))
        return gw_fail(-EINVAL, "this rank would give the others a loopback address, but rank 0 is "
                                "on another host; correct or unset GW_ADDRESS and GW_INTERFACE");
    return 0;
}

int gw_meeting_locate_by(struct gw_meeting *meeting, int survivor, union gw_address *own)
{
    if (*setting(meeting, "GW_ADDRESS"))
        return take_named_address(setting(meeting, "GW_ADDRESS"), own);
    union gw_address card = gw_card_address(&meeting->cards[survivor]), routed;
    union gw_address there = gw_meeting_address_of(meeting, survivor, &(union gw_address){0});
    char text[GW_ADDRESS_TEXT_MAX];
    int error = gw_address_towards(&there, &routed);
    if (error)
        return gw_fail(error, "there is no route to rank %d at %s (%s); set GW_ADDRESS", survivor,
                       gw_address_text(&there, text), strerror(-error));
    if (*setting(meeting, "GW_INTERFACE") && !gw_address_is_loopback(&card))
        return gw_interface_choose(setting(meeting, "GW_INTERFACE"), &routed, own);
    bool beside_rank_zero = gw_address_is_wildcard(&card) && gw_address_is_loopback(&there);
    *own = beside_rank_zero ? gw_interface_wildcard(routed.any.sa_family) : routed;
    return 0;
}

bool gw_meeting_host_name(const gw_config *settings, char host[GW_HOST_MAX])
{
    struct gw_place place = {0};
    bool has_host = split(gw_config_text(settings, "GW_RENDEZVOUS"), &place);
    memcpy(host, place.host, GW_HOST_MAX);
    return has_host;
}

const char *gw_place_text(const struct gw_place *place, char text[GW_PLACE_TEXT_MAX])
{
    char numeric[GW_ADDRESS_TEXT_MAX];
    gw_place_format(text, place->host, place->ports);
    size_t used = strlen(text);
    if (place->named)
        snprintf(text + used, GW_PLACE_TEXT_MAX - used, " (%s)",
                 gw_address_host_text(&place->address, numeric));
    return text;
}

union gw_address gw_meeting_address_of(const struct gw_meeting *meeting, int rank,
                                       const union gw_address *own)
{
    union gw_address address = gw_card_address(&meeting->cards[rank]);
    if (gw_address_is_wildcard(&address)) {
        address = meeting->place.address;
        gw_address_set_port(&address, meeting->cards[rank].port);
    } else if (address.any.sa_family == AF_INET6 && own->any.sa_family == AF_INET6 &&
               IN6_IS_ADDR_LINKLOCAL(&address.v6.sin6_addr)) {
        address.v6.sin6_scope_id = own->v6.sin6_scope_id;
    }
    return address;
}
