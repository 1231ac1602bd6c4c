// Going through the nodes of a graph.
#pragma once

#include "compiler/interop/onnx/tensor/translator.h"

// `batch` is the number of examples that the graph's shapes are to be read with.
Translator *translator_start(Arena *arena, const OnnxFile *file, int64_t batch, Table *tied);

// NULL marks a value that could not be imported. Whatever reads it is passed over in silence.
void translator_define(Translator *t, const char *name, const Tensor *value);
// For the present step, which is left if there is no such value.
const Tensor *translated_value(Translator *t, const char *name);

// Carries on past a node that is refused, so that all such nodes are listed.
void translate_nodes(Translator *t, const OnnxGraph *graph);
// The outputs of a graph inside the present node, which is left if anything there is refused.
const Tensor **translate_subgraph(Translator *t, const OnnxGraph *graph,
                                  const Tensor *const *inputs);
// Runs the action as a step of its own. False if it was refused.
bool translator_attempt(Translator *t, const char *place, void (*action)(Translator *, void *),
                        void *context);
// The same, but a refusal is taken back. Returns its cause, or NULL if there was none.
const char *translator_try(Translator *t, void (*action)(Translator *, void *), void *context);
