#include "ir/rewrite/rewrite.h"

#include "ir/tiling/tiling.h"

static void apply_to_entry(Graph *graph, Entry *entry, RewriteRule *rule, Rewriting *rewriting) {
  NodeList roots = entry_roots(graph->arena, entry);
  graph_rewrite(graph, roots.items, roots.count, rule, rewriting);
  *entry = entry_with_roots(graph->arena, entry, roots.items);
}

static void apply(Module *module, RewriteRule *rule, Rewriting *rewriting) {
  for (int i = 0; i < module->entries.count; i++)
    apply_to_entry(module->graph, &module->entries.items[i], rule, rewriting);
}

// Statistics of the data stay exact.
void narrow_module(Module *module, const Precision *precision) {
  for (int i = 0; i < module->entries.count && precision->operand == NUMBER_BF16; i++)
    if (!(module->entries.items[i].flags & ENTRY_IS_PREPARATION))
      apply_to_entry(module->graph, &module->entries.items[i], rewrite_narrowing, NULL);
}

void apply_to_roots(Module *module, GraphRewrite *rewrite, const Rewriting *rewriting) {
  for (int i = 0; i < module->entries.count; i++) {
    Entry *entry = &module->entries.items[i];
    NodeList roots = entry_roots(module->graph->arena, entry);
    rewrite(module->graph, &roots, rewriting);
    *entry = entry_with_roots(module->graph->arena, entry, roots.items);
  }
}

// STOP_GRADIENT and WITH_DERIVATIVE mean nothing after autodiff, and would hide patterns from the
// rewrites.
static const Node *drop_gradient_marks(Graph *graph, const Node *old, const Node *node,
                                       void *context) {
  (void)old, (void)context;
  if (node->op != OP_STOP_GRADIENT && node->op != OP_WITH_DERIVATIVE) return node;
  return node->batched ? graph_batched(graph, node->operands[0]) : node->operands[0];
}

// An output may turn out to be the same for all examples. It still has a row for each.
static void keep_outputs_batched(Module *copy, const Module *module) {
  for (int i = 0; i < module->entries.count; i++) {
    for (int k = 0; k < module->entries.items[i].outputs.count; k++) {
      const Node **value = &copy->entries.items[i].outputs.items[k].value;
      if (module->entries.items[i].outputs.items[k].value->batched)
        *value = graph_batched(copy->graph, *value);
    }
  }
}

static void tile(Graph *graph, NodeList *roots, const Rewriting *rewriting) {
  tile_bulky_values(graph, roots, rewriting->target, rewriting->usual_rows);
}

const Module *rewrite_module(const Module *module, const Target *target) {
  Arena *arena = module->graph->arena;
  Module *copy = arena_copy(arena, module, sizeof *module);
  copy->entries.items =
      arena_copy(arena, module->entries.items, (size_t)module->entries.count * sizeof(Entry));
  copy->entries.capacity = copy->entries.count;

  Rewriting rewriting = {target, module->usual_rows > 0 ? module->usual_rows : 1, {.arena = arena}};
  for (Entry *entry = copy->entries.items; entry < copy->entries.items + copy->entries.count;
       entry++)
    if (entry->in_forward_mode && target->uses[USE_FORWARD_MODE]) *entry = *entry->in_forward_mode;
  apply(copy, drop_gradient_marks, &rewriting);
  if (target->uses[USE_MATMULS_ON_ROWS]) apply_to_roots(copy, move_products_to_rows, &rewriting);
  if (target->uses[USE_SORTED_SCATTERS]) apply(copy, rewrite_joined_scatters, &rewriting);
  if (target->uses[USE_RECOMPUTATION]) apply(copy, rewrite_recomputed, &rewriting);
  narrow_module(copy, &target->precision);
  apply(copy, rewrite_folded_matmul, &rewriting);
  if (target->uses[USE_SHARED_WINDOWS]) apply(copy, rewrite_filter_gradient, &rewriting);
  if (target->uses[USE_WINOGRAD]) apply(copy, rewrite_winograd, &rewriting);
  if (target->uses[USE_VECTORS]) apply(copy, rewrite_matmul_operands, &rewriting);
  apply(copy, rewrite_large_sum, &rewriting);
  apply(copy, rewrite_wide_concat, &rewriting);
  apply(copy, rewrite_nested_loop, &rewriting);
  if (target->uses[USE_RECOMPUTED_TILES]) apply_to_roots(copy, tile, &rewriting);
  if (target_takes_pairs(target)) apply(copy, rewrite_packed_operands, &rewriting);
  if (target->is_gpu && target->uses[USE_DOT_PRODUCTS] && !target->uses_blas)
    apply(copy, rewrite_narrow_storage, &rewriting);
  keep_outputs_batched(copy, module);
  copy->usual_rows = rewriting.usual_rows;
  return copy;
}
