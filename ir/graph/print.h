// Graphs as text, for `--emit ir` and for whoever is debugging a pass.
#pragma once

#include "ir/graph/module.h"

#include <stdio.h>

// One line, with its newline:
//   %12: f32[*, 10] = contract(%3, %7) a,ab->b  # dense 4:8
// The star stands for the batch. Operands that are constants are written as numbers.
void print_node(FILE *out, const Node *node);
void print_module(FILE *out, const Module *module);
