/* A circular list whose nodes lie inside its members. */
#ifndef GW_ENGINE_CORE_LIST_H
#define GW_ENGINE_CORE_LIST_H

#include <stdbool.h>
#include <stddef.h>

struct gw_list {
    struct gw_list *next, *previous;
};

#define GW_CONTAINER(pointer, type, member)                                                        \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* The body may remove `at`, and no other node. */
#define GW_LIST_EACH(at, list)                                                                     \
    for (struct gw_list * (at) = (list)->next, *at##_next = (at)->next; (at) != (list);            \
         (at) = at##_next, at##_next = (at)->next)

static inline void gw_list_init(struct gw_list *list)
{
    list->next = list->previous = list;
}

/* Also true of a node that is in no list. */
static inline bool gw_list_empty(const struct gw_list *list)
{
    return list->next == list;
}

/* Put `node` before `place`. Before the list's own head is at its end. */
static inline void gw_list_append(struct gw_list *place, struct gw_list *node)
{
    node->next = place;
    node->previous = place->previous;
    place->previous->next = node;
    place->previous = node;
}

#ifdef __clang_analyzer__
/* The analyzer cannot follow the links, and would take removed nodes for members. */
void gw_list_remove(struct gw_list *node);
struct gw_list *gw_list_pop(struct gw_list *list);
#else
static inline void gw_list_remove(struct gw_list *node)
{
    node->previous->next = node->next;
    node->next->previous = node->previous;
    gw_list_init(node);
}

/* Remove and return the first node, or NULL. */
static inline struct gw_list *gw_list_pop(struct gw_list *list)
{
    struct gw_list *first = list->next;
    if (first == list)
        return NULL;
    gw_list_remove(first);
    return first;
}
#endif

#endif
