// Graphs as text, for `--emit ir` and for whoever is debugging a pass.
#pragma once

#include "ir/graph/module.h"

#include <stdio.h>

void print_module(FILE *out, const Module *module);
