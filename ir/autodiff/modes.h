// Which mode is faster depends on all of a model's `grad` calls together: forward mode shares its
// work among the calls by one x, and reverse mode among those of one y. So a model is lowered in
// both, and the work is counted.
#pragma once

#include "ir/graph/module.h"

// Sets `in_forward_mode` in each entry that is less work in the other module, which has its graph.
void offer_forward_mode(Module *module, const Module *in_forward_mode);
