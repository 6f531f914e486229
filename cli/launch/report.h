#ifndef GW_CLI_LAUNCH_REPORT_H
#define GW_CLI_LAUNCH_REPORT_H

/* One line on standard error, in one write, so that the ranks' output does not split it. */
void report(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
