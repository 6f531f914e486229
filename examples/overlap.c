/*
 * Each rank pulls a model towards its own optimum, and all end at the mean of those. The rounds
 * run while the ranks compute, and only a tenth of the weights travels in each.
 *
 *   cc overlap.c -o overlap $(pkg-config --cflags --libs gradwire)
 *   gradwire run -n 4 -- ./overlap
 */
#include <gradwire/gradwire.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    COUNT = 1000,
    STEPS = 600
};

static void check(int result)
{
    if (result < 0) {
        fprintf(stderr, "overlap: %s\n", gw_last_error());
        exit(EXIT_FAILURE);
    }
}

int main(void)
{
    gw_comm *comm;
    check(gw_open(NULL, &comm));
    float own = (float)gw_rank(comm);

    static float weights[COUNT], bias;
    void *tensors[] = {weights, &bias};
    gw_tensor list[] = {{COUNT, GW_F32, "topk:0.1+int8"}, {1, GW_F32, "none"}};
    gw_gossip_options options = GW_GOSSIP_OPTIONS;
    options.graph = "ring";
    gw_gossip *gossip;
    check(gw_gossip_open_list(comm, &options, list, 2, &gossip));

    for (int step = 0; step < STEPS; step++) {
        check(gw_gossip_start(gossip, tensors));
        float rate = step < STEPS / 2 ? 0.05F : 0;
        for (size_t i = 0; i < COUNT; i++)
            weights[i] -= rate * (weights[i] - own);
        bias -= rate * (bias - 2 * own);
        check(gw_gossip_finish(gossip, tensors));
    }
    printf("rank %.0f has weights of %.2f and a bias of %.2f\n", own, weights[COUNT - 1], bias);

    gw_gossip_close(gossip);
    check(gw_close(comm));
    return EXIT_SUCCESS;
}
