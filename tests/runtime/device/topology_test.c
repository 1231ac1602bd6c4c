// A made-up node, numbered as Linux does: two packages of two caches of two cores, whose siblings
// are processors 8 to 15.
#include "runtime/device/cpu/topology.h"
#include "tests/support/sandbox.h"

TestSuite(topology, IN_SANDBOX);

static Topology *read_node(unsigned allowed_bits, int first) {
  cpu_set_t allowed;
  CPU_ZERO(&allowed);
  for (int cpu = 0; cpu < 16; cpu++) {
    int core = cpu % 8, cache = core % 2 + core / 4 * 4; // cores 0 and 2 share one
    write_text(formatted("cpu%d/topology/thread_siblings_list", cpu),
               formatted("%d,%d\n", core, core + 8));
    write_text(formatted("cpu%d/topology/physical_package_id", cpu), formatted("%d\n", core / 4));
    write_text(formatted("cpu%d/cache/index3/shared_cpu_list", cpu),
               formatted("%d,%d,%d,%d\n", cache, cache + 2, cache + 8, cache + 10));
    if (allowed_bits >> cpu & 1) CPU_SET((size_t)cpu, &allowed);
  }
  Topology *topology = scratch_memory(sizeof *topology);
  topology_read(topology, ".", &allowed, first);
  return topology;
}

static unsigned bits_of(const Topology *topology, int thread, int threads) {
  cpu_set_t place = topology_place(topology, thread, threads);
  unsigned bits = 0;
  for (size_t cpu = 0; cpu < 16; cpu++) bits |= CPU_ISSET(cpu, &place) ? 1U << cpu : 0;
  return bits;
}

Test(topology, gives_neighbours_one_cache_and_each_a_core) {
  const Topology *topology = read_node(0xffff, 15);
  const int cores[] = {7, 5, 4, 6, 0, 2, 1, 3};
  cr_assert_eq(topology->cores, 8);
  for (int i = 0; i < 8; i++) cr_expect_eq(bits_of(topology, i, 8), 0x101U << cores[i]);
  for (int i = 0; i < 16; i++) cr_expect_eq(bits_of(topology, i, 16), 0x101U << cores[i / 2]);
}

Test(topology, stays_inside_the_mask) {
  const Topology *topology = read_node(0x0107, 0);
  cr_assert_eq(topology->cores, 3);
  cr_expect_eq(bits_of(topology, 0, 3), 0x101);
  cr_expect_eq(bits_of(topology, 1, 3), 0x004);
  cr_expect_eq(bits_of(topology, 2, 3), 0x002);
}

Test(topology, takes_each_processor_for_a_core_without_tables) {
  cpu_set_t allowed;
  CPU_ZERO(&allowed);
  CPU_SET(3, &allowed);
  CPU_SET(4, &allowed);
  Topology *topology = scratch_memory(sizeof *topology);
  topology_read(topology, "missing", &allowed, 4);
  cr_expect_eq(topology->cores, 2);
  cr_expect_eq(bits_of(topology, 1, 2), 1U << 3);
}
