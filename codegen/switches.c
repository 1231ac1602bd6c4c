#include "codegen/switches.h"

#include "ir/support/text.h"

#include <string.h>

#define SWITCH(name, member) {name, offsetof(Tuning, member), sizeof(((Tuning *)0)->member)}

static const struct {
  const char *name;
  size_t offset, size; // of the member of Tuning that becomes zero
} switches[] = {
    SWITCH("vectors", lanes),
    SWITCH("tiles", register_tiles),
    SWITCH("panels", panel),
    SWITCH("padding", spread_strides),
    SWITCH("chunks", microbatch_bytes),
    SWITCH("slots", most_partials),
    SWITCH("winograd", winograd),
    SWITCH("skip-zeros", skip_zeros),
    SWITCH("totals", fuse_totals),
    SWITCH("repeats", replicate_short_steps),
    SWITCH("passes", sums_in_passes),
    SWITCH("bands", row_bands),
    SWITCH("prefetch", prefetch),
    SWITCH("gpu-direct", direct_matmuls),
    SWITCH("gpu-split", split_sums),
    SWITCH("gpu-joining", joined_launches),
};

const char *optimisation_name(int index) {
  return index < COUNT_OF(switches) ? switches[index].name : NULL;
}

static const char *refuse_switch(Arena *arena, const char *name) {
  Text text = {.arena = arena};
  text_add(&text, "--disable has no '%s'; choose from", name);
  for (int i = 0; i < COUNT_OF(switches); i++)
    text_add(&text, "%s %s", i ? "," : "", switches[i].name);
  return text_string(&text);
}

const char *disable_optimisations(Arena *arena, const char *names, Tuning *tuning) {
  for (char *rest = names ? arena_format(arena, "%s", names) : NULL; rest;) {
    const char *name = strsep(&rest, ",");
    int i = 0;
    while (i < COUNT_OF(switches) && strcmp(switches[i].name, name) != 0) i++;
    if (i == COUNT_OF(switches)) return refuse_switch(arena, name);
    memset((char *)tuning + switches[i].offset, 0, switches[i].size);
  }
  return NULL;
}
