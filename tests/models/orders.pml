/*
 * Each place that orders memory has a line "#define NAME order(N, STRENGTH)", after a comment that
 * quotes its source. The number in WEAKEN makes that one place relaxed. See tests/models/check.
 */
#define RELAXED 0
#define ACQUIRE 1
#define RELEASE 2
#define SEQ_CST 3

#define order(number, strength) (weakened == number -> RELAXED : strength)

byte weakened;

inline choose_weakness()
{
    c_code { now.weakened = atoi(getenv("WEAKEN")); }
}
