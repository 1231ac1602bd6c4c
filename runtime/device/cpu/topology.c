#include "runtime/device/cpu/topology.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

static int first_number(const char *folder, int cpu, const char *file, int otherwise) {
  char path[PATH_MAX], text[16];
  snprintf(path, sizeof path, "%s/cpu%d/%s", folder, cpu, file);
  FILE *stream = fopen(path, "re");
  if (!stream) return otherwise;
  int number = fgets(text, sizeof text, stream) ? (int)strtol(text, NULL, 10) : otherwise;
  fclose(stream);
  return number;
}

static Seat read_seat(const char *folder, int cpu) {
  return (Seat){cpu, first_number(folder, cpu, "topology/thread_siblings_list", cpu),
                first_number(folder, cpu, "cache/index3/shared_cpu_list", 0),
                first_number(folder, cpu, "topology/physical_package_id", 0)};
}

static int compare_from(int a, int b, int first) {
  return a == b ? 0 : a == first ? -1 : b == first ? 1 : a - b;
}

static int by_distance(const void *left, const void *right, void *context) {
  const Seat *a = left, *b = right, *first = context;
  int order = compare_from(a->package, b->package, first->package);
  if (!order) order = compare_from(a->cache, b->cache, first->cache);
  if (!order) order = compare_from(a->core, b->core, first->core);
  return order ? order : compare_from(a->cpu, b->cpu, first->cpu);
}

void topology_read(Topology *topology, const char *folder, const cpu_set_t *allowed, int first) {
  topology->count = topology->cores = 0;
  for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
    if (CPU_ISSET((size_t)cpu, allowed))
      topology->seats[topology->count++] = read_seat(folder, cpu);
  Seat origin = read_seat(folder, first);
  qsort_r(topology->seats, (size_t)topology->count, sizeof origin, by_distance, &origin);
  for (int i = 0; i < topology->count; i++)
    topology->cores += i == 0 || topology->seats[i].core != topology->seats[i - 1].core;
}

cpu_set_t topology_place(const Topology *topology, int thread, int threads) {
  int wanted = threads <= topology->cores ? thread : thread * topology->cores / threads;
  cpu_set_t place;
  CPU_ZERO(&place);
  for (int i = 0, core = 0; i < topology->count; i++) {
    core += i > 0 && topology->seats[i].core != topology->seats[i - 1].core;
    if (core == wanted) CPU_SET((size_t)topology->seats[i].cpu, &place);
  }
  return place;
}
