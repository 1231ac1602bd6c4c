// Rewrites, plans and kernels together, with the simulator in place of a back end.
#include "ir/graph/verify.h"
#include "tests/backend/cases/cases.h"
#include "tests/backend/harness.h"
#include "tests/backend/simulator/simulator.h"

#include <criterion/criterion.h>

// Narrow vectors and small caches let small graphs reach what large ones do on a real processor.
static const Tuning TUNINGS[] = {
    {.lanes = 4,
     .panel = 4,
     .spread_strides = true,
     .winograd = true,
     .fuse_totals = true,
     .microbatch_bytes = 1 << 14,
     .most_partials = 2},
    {.bare_matmuls = true, .across_ranks = true},
    {.lanes = 8,
     .panel = 16,
     .microbatch_bytes = 1 << 20,
     .most_partials = 4,
     .across_ranks = true},
    {.microbatch_bytes = 1, .microbatch_flops = 2000, .private_bytes = 64},
    {0},
};

static void simulate(Sample *s, int64_t rows, int first_tuning, int count) {
  Trials *trials = trials_create(s, rows);
  for (int i = first_tuning; i < first_tuning + count; i++) {
    const Plan *plan = plan_module(&s->module, &TUNINGS[i % COUNT_OF(TUNINGS)]);
    const char *fault = verify_module(plan->module);
    cr_assert_null(fault, "%s: %s", s->name, fault);
    Device *device = simulator_open(plan);
    trials_run(trials, device, MATCH_INTERPRETER, arena_format(s->arena, "tuning %d", i));
    device->close(device);
  }
  sample_destroy(s);
}

static void simulate_group(void (*add_cases)(Sample *)) {
  Sample *s = sample_create(1);
  add_cases(s);
  s->module.usual_rows = 20000; // so that sums over the batch go by micro-batches
  simulate(s, 6, 0, 2);
}

#define SIMULATE(name)                                                                             \
  Test(lowering, of_##name) {                                                                      \
    simulate_group(cases_##name);                                                                  \
  }
SIMULATE(arithmetic)
SIMULATE(functions)
SIMULATE(moves)
SIMULATE(reductions)
SIMULATE(pooling)
SIMULATE(indexing)
SIMULATE(sharing)
SIMULATE(products)
SIMULATE(convolutions_1d_3d)
SIMULATE(grouped_convolutions)
SIMULATE(scans)
SIMULATE(nested_scans)
SIMULATE(second_derivatives)

Test(lowering, of_random_graphs) {
  Seeds seeds = seeds_to_try(150);
  for (int seed = seeds.first; seed < seeds.end; seed++) simulate(random_sample(seed), 6, seed, 1);
}
