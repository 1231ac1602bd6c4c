#include "compiler/interop/onnx/graph/signature.h"

#include "ir/support/table.h"

// A line of the signature: "p_fc_weight: PARAMETER target='fc.weight'".
typedef struct {
  const char *target;
  StoredAs role;
} ModuleMember;

typedef struct {
  int index; // among the initializers
  const char *folded_from;
  const ModuleMember *member;
  int readers, unexplained;
} StoredTensor;

typedef struct {
  Arena *arena;
  OnnxGraph *graph;
  Table by_argument, by_target; // members
  Table stored;                 // by name
} Signature;

static void read_members(Signature *signature, const char *text) {
  for (const char *line = text; *line; line += strcspn(line, "\n"), line += *line == '\n') {
    const char *own = arena_format(signature->arena, "%.*s", (int)strcspn(line, "\n"), line);
    const char *target = strstr(own, "target='");
    if (!target) continue;
    target += strlen("target='");
    ModuleMember *member = NEW(signature->arena, ModuleMember);
    *member =
        (ModuleMember){arena_format(signature->arena, "%.*s", (int)strcspn(target, "'"), target),
                       strstr(own, ": PARAMETER") ? STORED_AS_PARAMETER : STORED_AS_CONSTANT};
    *table_place(&signature->by_argument, own, strcspn(own, ":")) = member;
    *table_place(&signature->by_target, member->target, strlen(member->target)) = member;
  }
}

// Of a list such as "['fc.weight', 'val_4']", the first parameter, or else a buffer, or NULL.
static const ModuleMember *folded_member(const Signature *signature, const char *list) {
  const ModuleMember *found = NULL;
  for (const char *end = NULL; (list = strchr(list, '\'')) && (end = strchr(list + 1, '\''));
       list = end + 1) {
    const ModuleMember *member =
        table_find(&signature->by_target, list + 1, (size_t)(end - list - 1));
    if (member && (!found || found->role != STORED_AS_PARAMETER)) found = member;
  }
  return found;
}

static StoredTensor *add_stored(Signature *signature, const char *name, StoredTensor stored) {
  return *table_place(&signature->stored, name, strlen(name)) =
             arena_copy(signature->arena, &stored, sizeof stored);
}

static void find_stored(Signature *signature) {
  const OnnxGraph *graph = signature->graph;
  for (int i = 0; i < graph->initializers.count; i++) {
    const char *name = graph->initializers.items[i].name;
    add_stored(
        signature, name,
        (StoredTensor){i, "", .member = table_find(&signature->by_target, name, strlen(name))});
  }
  for (int i = 0; i < graph->others.count; i++) {
    const OnnxDeclaration *declared = &graph->others.items[i];
    StoredTensor *stored = table_find(&signature->stored, declared->name, strlen(declared->name));
    if (!stored || stored->member) continue;
    stored->folded_from = declared->folded_from;
    stored->member = folded_member(signature, declared->folded_from);
  }
}

// ---- Calls ----

enum { SAME_PLACE = -1, NO_ARGUMENT = -2 };

// Which of the call's tensors a node's stored input is, where the two match that simply.
static int argument_number(const OnnxNode *node, int input) {
  static const struct {
    const char *kind, *function; // how it begins
    int number;
  } pairs[] = {{"Add", "add.", SAME_PLACE},
               {"Add", "group_norm.", 2},
               {"Add", "linear.", 2},
               {"BatchNormalization", "_native_batch_norm_legit_no_training.", SAME_PLACE},
               {"Conv", "conv", SAME_PLACE},
               {"ConvTranspose", "conv", SAME_PLACE},
               {"Gather", "embedding.", SAME_PLACE},
               {"Gemm", "linear.", SAME_PLACE},
               {"LayerNormalization", "layer_norm.", SAME_PLACE},
               {"MatMul", "linear.", SAME_PLACE},
               {"Mul", "group_norm.", 1},
               {"Mul", "mul.", SAME_PLACE},
               {"PRelu", "prelu.", SAME_PLACE},
               {"RMSNormalization", "rms_norm.", SAME_PLACE},
               {"Transpose", "linear.", 1}};
  const char *name = strstr(node->call, "target=torch.ops.aten.");
  for (int i = 0; name && i < COUNT_OF(pairs); i++)
    if (strcmp(node->kind, pairs[i].kind) == 0 &&
        strncmp(name + strlen("target=torch.ops.aten."), pairs[i].function,
                strlen(pairs[i].function)) == 0)
      return pairs[i].number == SAME_PLACE ? input : pairs[i].number;
  return NO_ARGUMENT;
}

// A call ends as in "(args = (%x, [4], %p_norm_weight, None, 1e-05), kwargs = {})".
static const ModuleMember *given_member(const Signature *signature, const OnnxNode *node,
                                        int input) {
  int number = argument_number(node, input);
  const char *at = number < 0 ? NULL : strstr(node->call, "args = (");
  if (!at) return NULL;
  for (at += strlen("args = ("); *at && *at != ')'; at += strcspn(at, ",)"), at += strspn(at, ", "))
    if ((*at == '%' || *at == 'N') && number-- == 0)
      return table_find(&signature->by_argument, at + 1, strcspn(at + 1, ",)"));
  return NULL;
}

// The initializer for a member that was merged into `merged`.
static StoredTensor *parted(Signature *signature, const StoredTensor *merged,
                            const ModuleMember *member) {
  OnnxConstant copy = signature->graph->initializers.items[merged->index];
  copy.name = *merged->folded_from
                  ? arena_format(signature->arena, "%s.%s", member->target, copy.name)
                  : member->target;
  StoredTensor *found = table_find(&signature->stored, copy.name, strlen(copy.name));
  if (found) return found->member == member ? found : NULL;
  PUSH(signature->arena, signature->graph->initializers, copy);
  return add_stored(signature, copy.name,
                    (StoredTensor){signature->graph->initializers.count - 1, "", .member = member});
}

// The exporter drops a bias that is all zeros, as in a new layer.
static void restore_bias(Signature *signature, OnnxNode *node) {
  bool is_gemm = strcmp(node->kind, "Gemm") == 0;
  if (node->inputs.count != 2 || (!is_gemm && strcmp(node->kind, "Conv") != 0)) return;
  const ModuleMember *member = given_member(signature, node, 2);
  const char *name = node->inputs.items[1];
  const StoredTensor *kernel = table_find(&signature->stored, name, strlen(name));
  if (!member || !kernel) return;
  OnnxGraph *graph = signature->graph;
  const OnnxConstant *weights = &graph->initializers.items[kernel->index];
  if (weights->obstacle || weights->array.rank < 2 || !array_size(&weights->array) ||
      (is_gemm && *kernel->folded_from)) // then it may be transposed
    return;
  PUSH(signature->arena, node->inputs, member->target);
  if (table_find(&signature->stored, member->target, strlen(member->target))) return;
  const Array *elements = &weights->array;
  void *zeros = arena_allocate(signature->arena, (size_t)elements->shape[0], sizeof(double));
  OnnxConstant bias = {member->target,
                       .array = array_dense(zeros, elements->type, 1, elements->shape)};
  add_stored(signature, bias.name, (StoredTensor){graph->initializers.count, "", .member = member});
  PUSH(signature->arena, graph->initializers, bias);
}

static void explain_input(Signature *signature, OnnxNode *node, int input) {
  const char **name = &node->inputs.items[input];
  StoredTensor *stored = table_find(&signature->stored, *name, strlen(*name));
  if (!stored || signature->graph->initializers.items[stored->index].array.type < NUMBER_F16)
    return;
  const ModuleMember *member = given_member(signature, node, input);
  StoredTensor *own = member && member != stored->member ? parted(signature, stored, member) : NULL;
  if (own) stored = own;
  *name = signature->graph->initializers.items[stored->index].name;
  stored->readers++;
  stored->unexplained += !member || member != stored->member;
}

void onnx_apply_signature(Arena *arena, OnnxGraph *graph) {
  Signature signature = {arena, graph, .by_argument.arena = arena, .by_target.arena = arena,
                         .stored.arena = arena};
  if (!*graph->signature) return;
  for (int i = 0; i < graph->nodes.count; i++)
    for (int k = 0; k < graph->nodes.items[i].attributes.count; k++)
      if (graph->nodes.items[i].attributes.items[k].graph) return; // it reads unseen
  read_members(&signature, graph->signature);
  find_stored(&signature);
  for (int i = 0; i < graph->nodes.count; i++) restore_bias(&signature, &graph->nodes.items[i]);
  for (int i = 0; i < graph->nodes.count; i++)
    for (int k = 0; k < graph->nodes.items[i].inputs.count; k++)
      explain_input(&signature, &graph->nodes.items[i], k);
  for (int i = 0; i < graph->initializers.count; i++) {
    OnnxConstant *constant = &graph->initializers.items[i];
    const StoredTensor *stored =
        table_find(&signature.stored, constant->name, strlen(constant->name));
    if (stored->member) constant->member = stored->member->target;
    if (stored->member && (stored->readers == 1 || !stored->unexplained))
      constant->role = stored->member->role;
    else if (!stored->member && *stored->folded_from)
      constant->role = STORED_AS_CONSTANT;
  }
}
