/*
 * Ending waits from another thread or from a signal handler. gradwire.h includes this, and its
 * rules hold here too. docs/interrupts.md says in what state each call leaves things.
 *
 * An interrupt is a flag that threads watch. While it is raised, their calls that wait for another
 * rank return -EINTR: those that are waiting notice within 50 ms, and later ones at once. It stays
 * raised until it is cleared, so it cannot be missed by coming just before a call. A call that has
 * its result without waiting may return that instead. Signals alone interrupt nothing.
 */
#ifndef GRADWIRE_INTERRUPT_H
#define GRADWIRE_INTERRUPT_H

#include <gradwire/gradwire.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct gw_interrupt gw_interrupt;

/** Make an interrupt that is not raised. The caller owns it. It belongs to no communicator. */
GW_API int gw_interrupt_new(gw_interrupt **interrupt);

/**
 * Free an interrupt that no other thread watches or may still raise. The calling thread stops
 * watching it, and its signals get their earlier handlers back. NULL is ignored.
 */
GW_API void gw_interrupt_free(gw_interrupt *interrupt);

/**
 * Let @p interrupt end the waits of the calling thread from now on, or none if it is NULL. Any
 * number of threads may watch one. Returns the one that this thread watched before, or NULL.
 */
GW_API gw_interrupt *gw_interrupt_watch(gw_interrupt *interrupt);

/** Raise it. This is async-signal-safe, and leaves errno alone. NULL is ignored. */
GW_API void gw_interrupt_raise(gw_interrupt *interrupt);

/**
 * Lower it, and return 1 if it was raised, or else 0. Do so only after the calls that it was meant
 * for have returned. This is async-signal-safe. NULL is ignored.
 */
GW_API int gw_interrupt_clear(gw_interrupt *interrupt);

/** Returns other than 0 to raise the interrupt. */
typedef int gw_interrupt_check_fn(void *context);

/**
 * Have the threads that watch @p interrupt call @p check about every 50 ms while they wait; with
 * NULL, no longer. This is where an interpreter runs its signal handlers. Set it while no other
 * thread watches. @p context stays the caller's.
 *
 * Traffic goes on during a check. It may call gradwire as another thread could, but must start no
 * collective while its thread waits in one. A call of its own that waits long runs it again.
 */
GW_API int gw_interrupt_set_check(gw_interrupt *interrupt, gw_interrupt_check_fn *check,
                                  void *context);

/**
 * Have a signal raise it, until gw_interrupt_free(). The signal's present handler keeps running,
 * and runs first; a default action no longer happens. A handler that the program sets later takes
 * the place of both. This is for languages that cannot run their own code in a signal handler.
 *
 * @retval -EINVAL There is no such signal, or it cannot be caught.
 * @retval -EEXIST The signal raises an interrupt already.
 */
GW_API int gw_interrupt_on_signal(gw_interrupt *interrupt, int signal_number);

#ifdef __cplusplus
}
#endif

#endif
