// What splits and folds share. A unit is what they keep whole: a group, or else an example.
#pragma once

#include "runtime/data/examples/examples.h"

enum { LEFT_OUT = PART_COUNT };

typedef struct {
  int64_t size, class;
  bool is_held_out;
} SplitUnit;

static inline int64_t unit_count(const Examples *examples) {
  return examples->groups ? examples->group_count : examples->parts[PART_TRAIN].count;
}

// Of a training example.
static inline int64_t unit_of(const Examples *examples, int64_t index) {
  return examples->groups ? examples->groups[place_at(examples->parts[PART_TRAIN], index)] : index;
}

static inline bool windows_overlap(const Examples *examples) {
  int64_t reach = examples->before + examples->after;
  return reach > 0 && reach >= examples->options->rows.stride;
}

// The units start zeroed. A group has the class of its first example. Returns how many classes
// there are, which is 1 unless they are stratified, and 0 if the target has none.
int64_t units_measure(const Examples *examples, bool is_stratified, SplitUnit *units);
// Deals the training examples out: `sides` has a part, or LEFT_OUT, for each.
void examples_deal(Examples *examples, const unsigned char *sides);

bool check_random_split(const Examples *examples, ValidationChoice way, Error *error);
bool refuse_strata(Error *error); // returns false
