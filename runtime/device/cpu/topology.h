// Where the processors lie that this process may use, from the kernel's own tables.
#pragma once

#include <sched.h>

// A hardware thread. Its core and its last cache go by the number of their first one.
typedef struct {
  int cpu, core, cache, package;
} Seat;

// Neighbours in `seats` share as much as they can.
typedef struct {
  Seat seats[CPU_SETSIZE];
  int count, cores;
} Topology;

#define TOPOLOGY_FOLDER "/sys/devices/system/cpu"

// The processor `first` comes first, with its core, its cache and its package.
void topology_read(Topology *topology, const char *folder, const cpu_set_t *allowed, int first);
// Where one of so many threads should run: on a core of its own while there are enough, and beside
// the threads whose numbers are next to its own.
cpu_set_t topology_place(const Topology *topology, int thread, int threads);
