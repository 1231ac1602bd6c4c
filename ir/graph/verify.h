// Checks what the headers of ir/graph promise. A fault is always tfcc's own.
#pragma once

#include "ir/graph/module.h"

// Each returns NULL, or a message about the first fault.
const char *verify_graph(Graph *graph, const Node *const *roots, int count);
const char *verify_module(const Module *module);
