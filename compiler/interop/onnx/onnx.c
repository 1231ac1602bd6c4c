// The language describes one example and ONNX a whole batch, so this file decides how to read the
// batch. A translation follows it through the graph, and refuses a node that mixes examples.
#include "compiler/interop/onnx/onnx.h"

#include "compiler/interop/onnx/advice.h"
#include "compiler/interop/onnx/edges.h"
#include "compiler/interop/onnx/graph/functions.h"
#include "compiler/interop/onnx/graph/order.h"
#include "compiler/interop/onnx/graph/signature.h"
#include "compiler/interop/onnx/operators/translate.h"
#include "compiler/interop/onnx/tensor/tensor.h"
#include "compiler/interop/onnx/ties.h"
#include "compiler/interop/spelling.h"

#include <inttypes.h>

typedef struct {
  Translator *translator;
  Text source;
  WeightSet weights;
} Attempt;

// ONNX has no signature, but writers begin with the small numbered fields, the version first.
bool is_onnx(Bytes file) {
  enum { IR_VERSION_TAG = 0x08, LATEST_IR_VERSION = 64, SIZED = 2 };
  if (file.size < 4 || file.data[0] != IR_VERSION_TAG || file.data[1] > LATEST_IR_VERSION)
    return false;
  int field = file.data[2] >> 3, wire_type = file.data[2] & 7;
  return field >= 2 && field <= 8 && wire_type == (field == 5 ? 0 : SIZED);
}

static bool is_whole(const Attempt *draft) {
  return draft->source.length;
}

static Attempt draft_with_batch(Import *import, const OnnxFile *file, Table *tied,
                                const Edges *edges, int64_t batch) {
  Translator *t = translator_start(import->arena, file, batch, tied);
  Attempt draft = {t, .source.arena = import->arena};
  // From other exporters such a mean is a layer left in training mode, and is refused.
  t->averages_batch = edges->batch == OPEN_LENGTH && strncmp(file->producer, "tfcc", 4) == 0;
  translate_inputs(t, edges);
  translate_nodes(t, &file->graph);
  const Term **outputs = translate_outputs(t, &file->graph, edges);
  if (!t->refusals.count && !import->refusals.count)
    script_print(&t->script, import->name, outputs, file->graph.outputs.count, &draft.source,
                 &draft.weights);
  return draft;
}

static bool drafts_agree(const Attempt *a, const Attempt *b) {
  if (!is_whole(b) || strcmp(a->source.bytes, b->source.bytes) != 0) return false;
  for (int i = 0; i < a->weights.weights.count; i++)
    if (!arrays_are_equal(&a->weights.weights.items[i].array, &b->weights.weights.items[i].array))
      return false;
  return true;
}

// Shapes are folded with a definite batch, and two different ones must give the same model. A graph
// that fails with them for another reason than mixing was traced with one example, and bound to it.
static Attempt draft_with_open_batch(Import *import, const OnnxFile *file, Table *tied,
                                     const Edges *edges) {
  Attempt draft = draft_with_batch(import, file, tied, edges, 2);
  if (is_whole(&draft)) {
    Attempt other = draft_with_batch(import, file, tied, edges, 3);
    if (drafts_agree(&draft, &other)) return draft;
    if (other.translator->refusals.count) return draft; // traced with two
    PUSH(import->arena, draft.translator->refusals,
         (Remark){"the graph", "what it computes depends on the size of the batch"});
    draft.translator->mixes_examples = true;
  } else if (!draft.translator->mixes_examples) {
    return draft_with_batch(import, file, tied, edges, 1);
  }
  return draft;
}

static Attempt best_draft(Import *import, const OnnxFile *file, Table *tied, const Edges *edges) {
  if (edges->batch == OPEN_LENGTH) return draft_with_open_batch(import, file, tied, edges);
  Attempt draft = draft_with_batch(import, file, tied, edges, edges->batch ? edges->batch : 1);
  if (!edges->is_guess || !draft.translator->mixes_examples) return draft;
  Edges whole = edges_without_batch(import->arena, edges);
  draft = draft_with_batch(import, file, tied, &whole, 1);
  translator_note(draft.translator, "the first axis is no batch, so one example is a whole input; "
                                    "--batch-axis names another axis");
  return draft;
}

static Attempt tied_draft(Import *import, const OnnxFile *file, const Edges *edges) {
  Table *tied = arena_copy(import->arena, &(Table){.arena = import->arena}, sizeof(Table));
  Attempt draft = best_draft(import, file, tied, edges);
  for (const char *name = NULL;
       !draft.translator->refusals.count && (name = find_ties(draft.translator, &draft.weights));) {
    draft = best_draft(import, file, tied, edges);
    if (draft.translator->refusals.count)
      PUSH(import->arena, draft.translator->refusals,
           (Remark){name, "it is used in several ways, and has to train as one tensor; that fails "
                          "as said above"});
  }
  return draft;
}

// ---- Handing it over ----

static void add_heading(Import *import, const OnnxFile *file) {
  Arena *arena = import->arena;
  text_add(&import->source, "# Imported from %s (%s%sopset %" PRId64 ").\n",
           printable(arena, basename(import->path)), printable(arena, file->producer),
           *file->producer ? ", " : "", file->opset);
  for (int i = 0; file->graph.outputs.count > 1 && i < file->graph.outputs.count; i++)
    text_add(&import->source, "# Output %d is %s.\n", i + 1,
             printable(arena, file->graph.outputs.items[i].name));
  text_add(&import->source, "\n");
}

static void add_weight(Import *import, const ScriptWeight *weight) {
  Array array = weight->array;
  if (array.type != weight->type || !array_is_dense(&array)) {
    int64_t size = array_size(&array);
    void *elements = arena_allocate(import->arena, (size_t)size, (size_t)number_size(weight->type));
    if (array_convert(&array, weight->type, elements) < size)
      import_refuse(import, weight->name, "it holds a number that does not fit in 32 bits");
    array = array_dense(elements, weight->type, array.rank, array.shape);
  }
  import_weight(import, weight->name, array);
}

bool import_onnx(Import *import, Error *error) {
  OnnxFile file;
  Edges edges;
  if (!onnx_read(import->arena, import->path, import->file, &file, error) ||
      !onnx_inline_functions(import->arena, import->path, &file, error) ||
      !onnx_find_edges(import, &file.graph, &edges, error))
    return false;
  if (!file.graph.outputs.count) return FAIL(error, "%s has no outputs", import->path);
  onnx_sort_nodes(import->arena, &file.graph);
  onnx_apply_signature(import->arena, &file.graph);
  Attempt draft = tied_draft(import, &file, &edges);
  Translator *t = draft.translator;
  for (int i = 0; i < t->refusals.count; i++)
    import_refuse(import, t->refusals.items[i].place, "%s", t->refusals.items[i].cause);
  if (t->mixes_examples) import_refuse(import, "help", "%s", batch_advice(import->arena, &edges));
  if (import->refusals.count) {
    advise_sizes(import, &file.graph, &edges);
    return true;
  }

  note_doubts(t, &draft.weights);
  for (int i = 0; i < t->notes.count; i++) import_note(import, "%s", t->notes.items[i]);
  if (t->f64_need) import_require_f64(import, t->f64_need);
  add_heading(import, &file);
  text_add(&import->source, "%s", draft.source.bytes);
  for (int i = 0; i < draft.weights.weights.count; i++)
    add_weight(import, &draft.weights.weights.items[i]);
  return true;
}
