/* Lets libFuzzer see the branches of code that GCC compiled. Each kernel is linked with a copy of its own.
 *
 * libFuzzer wants an array of counters, which only Clang makes. GCC instead calls a function in each basic block,
 * so this one counts the calls by their return address.
 */

#include <stdint.h>

#define PRIVATE __attribute__((visibility("hidden")))
#define COUNTERS 8192

void __sanitizer_cov_8bit_counters_init(uint8_t *start, uint8_t *end);
void __sanitizer_cov_pcs_init(const uintptr_t *start, const uintptr_t *end);

static uint8_t counters[COUNTERS];
static uintptr_t places[2 * COUNTERS]; /* an address and flags for each counter; libFuzzer only needs them to exist */

__attribute__((constructor)) static void announce(void) {
    __sanitizer_cov_8bit_counters_init(counters, counters + COUNTERS);
    __sanitizer_cov_pcs_init(places, places + 2 * COUNTERS);
}

PRIVATE void __sanitizer_cov_trace_pc(void) {
    uintptr_t offset = (uintptr_t)__builtin_return_address(0) - (uintptr_t)counters;
    counters[(offset * 0x9E3779B97F4A7C15u >> 32) % COUNTERS]++;
}

/* GCC also reports comparisons of floats, which libFuzzer has no use for. */
PRIVATE void __sanitizer_cov_trace_cmpf(float one, float other) {}
PRIVATE void __sanitizer_cov_trace_cmpd(double one, double other) {}
