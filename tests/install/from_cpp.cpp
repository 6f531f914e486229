// The header compiles as C++17, comes first, may be included twice, and its functions link.
#include <gradwire/gradwire.h>

#include <cstdio>
#include <gradwire/gradwire.h>

int main()
{
    gw_comm *comm = nullptr;
    const double sent = 2.5;
    double received = 0;
    gw_status status{};
    if (gw_open(nullptr, &comm) != 0 || gw_send(comm, 0, 1, &sent, sizeof sent) != 0 ||
        gw_probe(comm, GW_ANY_PEER, GW_ANY_TAG, GW_DEFAULT_TIMEOUT, &status) != 0 ||
        gw_recv(comm, status.peer, status.tag, &received, sizeof received, nullptr) != 0 ||
        gw_close(comm) != 0) {
        std::fprintf(stderr, "%s\n", gw_last_error());
        return 1;
    }
    return received == sent ? 0 : 1;
}
