/* Which method each tensor gets, and which combinations are refused. */
#include <string.h>

#include "engine/gossip/gossip.h"

enum {
    /* With fewer bits, sending the values themselves does not converge. */
    FINE_BITS_MIN = 4
};

static const struct gw_method *const methods[] = {NULL,      &gw_plain,   &gw_feedback,
                                                  &gw_choco, &gw_partial, &gw_partial_own};

const char *gw_gossip_method_name(size_t index)
{
    if (index >= sizeof methods / sizeof methods[0])
        return NULL;
    return methods[index] ? methods[index]->name : "auto";
}

const char *gw_codec_name(size_t index)
{
    return gw_codec_example(index);
}

const char *gw_simd_name(void)
{
    return gw_kernels_name();
}

static int find_method(const char *name, const struct gw_method **method)
{
    for (size_t i = 0; gw_gossip_method_name(i); i++) {
        *method = methods[i];
        if (strcmp(name, gw_gossip_method_name(i)) == 0)
            return 0;
    }
    return gw_fail(-EINVAL,
                   "there is no method \"%.80s\"; use auto, plain, feedback, choco, partial or "
                   "partial-own",
                   name);
}

static bool is_sparse(const struct gw_codec *codec)
{
    return codec->selector != GW_SELECT_ALL;
}

static bool has_coarse_values(const struct gw_codec *codec)
{
    return codec->bits > 0 && codec->bits < FINE_BITS_MIN;
}

static bool is_partial(const struct gw_method *method)
{
    return method == &gw_partial || method == &gw_partial_own;
}

/* In a list, the tensors that the wanted method is not meant for go as they would without it. */
static const struct gw_method *method_for(const struct gw_codec *codec,
                                          const struct gw_method *wanted)
{
    if (!codec->lossy)
        return codec->id == GW_CODEC_NONE ? &gw_plain : &gw_packed;
    if (wanted && (is_sparse(codec) || !is_partial(wanted)))
        return wanted;
    return is_sparse(codec) || has_coarse_values(codec) ? &gw_choco : &gw_plain;
}

static int check_choco(const gw_gossip *gossip, const struct gw_codec *codec, const char *graph)
{
    if (gossip->deadline)
        return gw_fail(
            -EINVAL,
            "the codec %s with choco cannot converge with a deadline, since a late shard "
            "would spoil an estimate for good; use %sa codec such as int4 without choco",
            codec->name,
            is_sparse(codec) && !has_coarse_values(codec) ? "the method partial, or " : "");
    if (!gossip->graph.changes && !gossip->graph.directed && !gossip->push_sum)
        return 0;
    bool may_share = is_sparse(codec) && !has_coarse_values(codec) && !gossip->push_sum;
    return gw_fail(-EINVAL,
                   "the codec %s with choco cannot converge on the graph %.80s, which %s; use a "
                   "fixed undirected graph such as ring, %sor a codec such as int4 without choco",
                   codec->name, graph,
                   gossip->push_sum        ? "runs with push-sum"
                   : gossip->graph.changes ? "changes from round to round"
                                           : "is directed",
                   may_share ? "the method partial, " : "");
}

static int check_layer(const gw_gossip *gossip, const struct gw_layer *layer, const char *graph)
{
    const struct gw_codec *codec = &layer->codec;
    if (layer->method == &gw_choco)
        return check_choco(gossip, codec, graph);
    if (has_coarse_values(codec) || (is_sparse(codec) && !is_partial(layer->method)))
        return gw_fail(-EINVAL,
                       "the codec %s leaves out too much for the method %s to converge; use choco, "
                       "which sends what is still missing",
                       codec->name, layer->method->name);
    if (is_partial(layer->method) && gossip->push_sum)
        return gw_fail(-EINVAL,
                       "the codec %s cannot converge with push-sum on the graph %.80s, since that "
                       "needs every value; use a dense codec such as int4",
                       codec->name, graph);
    return 0;
}

static int choose_for(const gw_gossip *gossip, struct gw_layer *layer, const char *codec,
                      const struct gw_method *wanted, const gw_gossip_options *options)
{
    char why[GW_CODEC_REASON_MAX];
    if (!gw_codec_parse(codec, &layer->codec, why))
        return gw_fail(-EINVAL, "%s", why);
    layer->method = method_for(&layer->codec, wanted);
    bool as_it_is = layer->method == &gw_plain || layer->method == &gw_packed;
    layer->coded_type = as_it_is ? layer->type : gw_sum_type(layer->type);
    if (layer->method == &gw_choco) {
        layer->step =
            options->step > 0 ? options->step : gw_choco_step(&layer->codec, layer->count);
        layer->gain = gw_choco_gain(&layer->codec);
    }
    return check_layer(gossip, layer, options->graph);
}

int gw_methods_choose(gw_gossip *gossip, const gw_gossip_options *options, const gw_tensor *tensors)
{
    const struct gw_method *wanted;
    int error = find_method(options->method, &wanted);
    if (!error && !(options->step >= 0 && options->step <= 1))
        return gw_fail(-EINVAL, "the step is %g; pass up to 1, or 0 for the default",
                       options->step);
    if (!error && gossip->deadline && gossip->push_sum)
        return gw_fail(-EINVAL,
                       "push-sum on the graph %.80s cannot run with a deadline, since a late shard "
                       "would take its mass with it; use an undirected graph, or exponential",
                       options->graph);
    bool used = !wanted || wanted == &gw_plain, stepped = options->step == 0;
    for (size_t i = 0; !error && i < gossip->layer_count; i++) {
        struct gw_layer *layer = &gossip->layers[i];
        const char *codec = tensors[i].codec ? tensors[i].codec : options->codec;
        error = choose_for(gossip, layer, codec, wanted, options);
        used |= layer->method == wanted;
        stepped |= layer->method == &gw_choco;
    }
    if (!error && !used)
        return gw_fail(-EINVAL, "the method %s has no effect here; use a codec such as %s, or auto",
                       wanted->name, is_partial(wanted) ? "topk:0.1" : "int4");
    if (!error && !stepped)
        return gw_fail(-EINVAL, "a step is for the method choco, which no tensor has; leave it 0");
    return error;
}
