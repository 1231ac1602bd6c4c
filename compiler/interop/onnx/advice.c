#include "compiler/interop/onnx/advice.h"

#include <inttypes.h>

// For each operator, a digit for each input that decides a shape.
static const char deciding_inputs[] =
    " AffineGrid:1 Col2Im:12 Compress:1 ConstantOfShape:0 CumProd:1 CumSum:1 DFT:12 Expand:1 "
    "Loop:01 OneHot:1 Pad:13 Range:012 Reduce:1 Reshape:1 Resize:23 STFT:13 SequenceAt:1 "
    "Slice:1234 Split:1 SplitToSequence:1 Squeeze:1 Tile:1 TopK:1 Unsqueeze:1 Upsample:1 ";

static bool is_listed(const Table *names, const char *name) {
  return table_find(names, name, strlen(name));
}

// Lists the values that shapes are computed from. The nodes are in order.
static void find_deciding(Table *deciding, const OnnxGraph *graph) {
  for (int i = graph->nodes.count - 1; i >= 0; i--) {
    const OnnxNode *node = &graph->nodes.items[i];
    const char *kind = strncmp(node->kind, "Reduce", strlen("Reduce")) == 0 ? "Reduce" : node->kind;
    const char *digits = strstr(deciding_inputs, arena_format(deciding->arena, " %s:", kind));
    digits = digits ? digits + strlen(kind) + 2 : "";
    bool is_deciding = false;
    for (int k = 0; k < node->outputs.count; k++)
      is_deciding |= is_listed(deciding, node->outputs.items[k]) && strcmp(kind, "Shape") != 0 &&
                     strcmp(kind, "Size") != 0;
    for (int k = 0; k < node->inputs.count; k++) {
      const char *name = node->inputs.items[k];
      if (*name && (is_deciding || (k < 10 && memchr(digits, '0' + k, strcspn(digits, " ")))))
        *table_place(deciding, name, strlen(name)) = (void *)node;
    }
    for (int k = 0; k < node->attributes.count; k++)
      if (node->attributes.items[k].graph) find_deciding(deciding, node->attributes.items[k].graph);
  }
}

static void add_once(Text *flags, const char *flag) {
  if (!strstr(text_string(flags), flag)) text_add(flags, "%s", flag);
}

// Those for the open axes of an input, but for the one that is to be its batch.
static void add_length_flags(Text *flags, const GraphInput *input, int batch_axis) {
  Text lengths = {.arena = flags->arena};
  bool needs_shape = !input->declared->has_shape && !input->shape.rank;
  for (int axis = 0; axis < input->shape.rank; axis++) {
    const char *name = input->declared->axis_names[axis];
    int64_t length = input->shape.extents[axis];
    if (axis == batch_axis) continue;
    text_add(&lengths, "%s%s", lengths.length ? "," : "",
             length == OPEN_LENGTH ? "LENGTH" : arena_format(flags->arena, "%" PRId64, length));
    if (length == OPEN_LENGTH && *name)
      add_once(flags, arena_format(flags->arena, " -D %s=LENGTH", name));
    needs_shape |= length == OPEN_LENGTH && !*name;
  }
  if (needs_shape)
    text_add(flags, " --shape %s=%s", input->declared->name,
             lengths.length ? lengths.bytes : "A,B,...");
}

void advise_sizes(Import *import, const OnnxGraph *graph, const Edges *edges) {
  Table deciding = {.arena = import->arena};
  find_deciding(&deciding, graph);
  Text flags = {.arena = import->arena};
  for (int i = 0; i < edges->inputs.count; i++) {
    const GraphInput *input = &edges->inputs.items[i];
    if (input->values || input->declared->obstacle) continue;
    if (input->shape.rank <= 1 && is_listed(&deciding, input->declared->name))
      text_add(&flags, " -D %s=A,B,...", input->declared->name);
    else
      add_length_flags(&flags, input, input->batch_axis);
  }
  if (flags.length) import_refuse(import, "help", "give the missing sizes with%s", flags.bytes);
}

const char *batch_advice(Arena *arena, const Edges *edges) {
  Text single = {.arena = arena}, whole = {.arena = arena};
  for (int i = 0; i < edges->inputs.count; i++) {
    const GraphInput *input = &edges->inputs.items[i];
    if (input->batch_axis == NO_AXIS) continue;
    const char *name = input->declared->axis_names[input->batch_axis];
    if (*name) add_once(&single, arena_format(arena, " -D %s=1", name));
    add_length_flags(&whole, input, NO_AXIS);
  }
  const char *start =
      single.length ? arena_format(arena, "with%s, each example is computed as a batch of one; ",
                                   single.bytes)
                    : "";
  return arena_format(arena, "%swith --batch-axis none%s, a whole input is one example", start,
                      text_string(&whole));
}
