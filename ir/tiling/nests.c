// Which values are bulky, which exits share a nest, and how its axes are cut.
#include "ir/graph/axes.h"
#include "ir/graph/labelled.h"
#include "ir/tiling/tiling.h"

#include <math.h>

enum {
  SHRINKING = 4, // a small value is at most this share of a bulky one
  // A contraction deeper than this, or a dense layer, costs more to recompute than to read. It is
  // bulky only where that saves much memory.
  CHEAP_DEPTH = 128,
  FAR_SHRINKING = 16,
  MOST_PARTS = 16, // each partial sum takes memory
  // On a GPU, in elements for the whole batch: more than its cache holds, and a coarse tile.
  GPU_CACHED = 1 << 24,
  GPU_TILE = 1 << 25,
  GPU_BLOCK_SIDE = 64,
  GPU_BLOCKS = 256, // that fill it; a nest needs a quarter of them
};

// THIN is a view of something small, or a constant: large, but never stored.
typedef enum { ORDINARY, THIN, BULKY } Bulk;

typedef struct {
  Graph *graph;
  const Target *target;
  int64_t usual_rows;
  const Table *maxima;
  // A GPU first makes nests whose tiles fit its blocks, and that run as one launch. What those
  // leave is cut into coarse tiles for the whole GPU, only to bound its memory.
  bool is_coarse;
  NodeList order;
  Bulk *bulk;    // by id
  bool *escapes; // by id: something needs the value whole
} NestSurvey;

static bool is_smaller(const Node *small, const Node *large, int64_t times) {
  return times * shape_size(small->shape) <= shape_size(large->shape);
}

static bool is_large(const NestSurvey *survey, const Node *node) {
  const Target *target = survey->target;
  int64_t size = shape_size(node->shape);
  if (survey->is_coarse) return size / 2 > GPU_TILE / survey->usual_rows;
  return target->is_gpu ? size >= GPU_CACHED / survey->usual_rows
                        : size * real_bytes(target) >= 2 * target->caches.l2;
}

// A CPU's tile is square, and a few of them fit the second cache.
static double tile_side(const NestSurvey *survey) {
  const Target *target = survey->target;
  if (target->is_gpu) return survey->is_coarse ? 16 : GPU_BLOCK_SIDE;
  return sqrt((double)target->caches.l2 / 8 / real_bytes(target));
}

static Bulk bulk_of_contraction(const NestSurvey *survey, const Node *node) {
  Einsum einsum = einsum_of(node);
  bool is_cheap = einsum_multiplies(&einsum) <= CHEAP_DEPTH * (double)shape_size(node->shape) &&
                  node->operands[0]->batched && node->operands[1]->batched;
  if (!is_cheap && survey->target->is_gpu && !survey->is_coarse) return ORDINARY;
  for (int side = 0; side < 2; side++)
    if (survey->bulk[node->operands[side]->id] == BULKY ||
        !is_smaller(node->operands[side], node, is_cheap ? SHRINKING : FAR_SHRINKING))
      return ORDINARY;
  return BULKY;
}

static Bulk bulk_of(const NestSurvey *survey, const Node *node) {
  if (node->inside || !is_large(survey, node) || survey->escapes[node->id]) return ORDINARY;
  if (node->op == OP_CONSTANT || node->op == OP_IOTA) return THIN;
  if (node->op == OP_CONTRACT) return bulk_of_contraction(survey, node);
  if (node_is_move(node))
    return is_smaller(node->operands[0], node, SHRINKING) && !survey->bulk[node->operands[0]->id]
               ? THIN
               : survey->bulk[node->operands[0]->id];
  if (!op_is_elementwise(node->op)) return ORDINARY;
  // Masks and shared biases may be stored whole.
  bool any = false;
  for (int i = 0; i < node->operand_count; i++) {
    const Node *x = node->operands[i];
    if (!survey->bulk[x->id] && x->batched && x->type != TYPE_BOOL) return ORDINARY;
    any |= survey->bulk[x->id] != ORDINARY;
  }
  return any ? BULKY : ORDINARY;
}

// The side of the bulky operand that the node shrinks, or -1.
static int shrunk_side(const NestSurvey *survey, const Node *node) {
  bool reduces = node->op == OP_REDUCE && node->reduce.kind != REDUCE_ARGMAX;
  if ((!reduces && node->op != OP_CONTRACT) || node->inside || node->type != TYPE_F32) return -1;
  for (int side = 0; side < node->operand_count; side++) {
    const Node *x = node->operands[side];
    if (survey->bulk[x->id] == BULKY && x->batched && is_smaller(node, x, SHRINKING)) return side;
  }
  return -1;
}

static bool escape(NestSurvey *survey, const Node *node) {
  if (survey->bulk[node->id] != BULKY) return false;
  survey->bulk[node->id] = ORDINARY;
  return survey->escapes[node->id] = true;
}

static NestSurvey survey_graph(Graph *graph, const NodeList *roots, const Target *target,
                               int64_t usual_rows, const Table *maxima, bool is_coarse,
                               Arena *arena) {
  NestSurvey survey = {graph,
                       target,
                       usual_rows,
                       maxima,
                       is_coarse,
                       graph_order(graph, roots->items, roots->count),
                       NEW_ARRAY(arena, Bulk, graph->node_count),
                       NEW_ARRAY(arena, bool, graph->node_count)};
  for (bool changed = true; changed;) {
    changed = false;
    for (int i = 0; i < survey.order.count; i++)
      survey.bulk[survey.order.items[i]->id] = bulk_of(&survey, survey.order.items[i]);
    for (int i = 0; i < roots->count; i++) changed |= escape(&survey, roots->items[i]);
    for (int i = survey.order.count - 1; i >= 0; i--) {
      const Node *node = survey.order.items[i];
      if (survey.bulk[node->id] || shrunk_side(&survey, node) >= 0) continue;
      for (int k = 0; k < node->operand_count; k++) changed |= escape(&survey, node->operands[k]);
    }
  }
  return survey;
}

// ---- Following the cuts ----

bool follow_cuts(const Node *node, int side, CutAxes axes, CutAxes *of_operand) {
  for (int cut = 0; cut < CUT_COUNT; cut++) {
    int64_t extent = axes.of[cut] == NO_AXIS ? 0 : node->shape->extents[axes.of[cut]];
    int from = of_operand->of[cut] = operand_axis(node, side, axes.of[cut], extent);
    if (from == CROSSED_AXIS || (from >= 0 && node->operands[side]->shape->extents[from] != extent))
      return false;
  }
  return true;
}

// The other way: the node's axes that take these of its operand.
static CutAxes lift_cuts(const Node *node, int side, CutAxes of_operand) {
  CutAxes axes = {{NO_AXIS, NO_AXIS, NO_AXIS}};
  for (int axis = 0; axis < node->shape->rank; axis++) {
    int64_t extent = node->shape->extents[axis];
    int from = extent > 1 ? operand_axis(node, side, axis, extent) : NO_AXIS;
    for (int cut = 0; from >= 0 && cut < CUT_COUNT; cut++)
      if (of_operand.of[cut] == from) axes.of[cut] = axis;
  }
  return axes;
}

static CutAxes cuts_of_other_factor(const Node *contraction, int side, CutAxes axes) {
  Einsum einsum = einsum_of(contraction);
  for (int cut = 0; cut < CUT_COUNT; cut++)
    if (axes.of[cut] != NO_AXIS)
      axes.of[cut] =
          labelled_axis(&einsum.operands[!side], einsum.operands[side].labels[axes.of[cut]]);
  return axes;
}

// ---- Growing a nest ----

// Adds what it takes to compute a tile of the node. Small values are the nest's inputs, unless they
// follow one of its exits. Returns the first pass that can have the tile, or -1 if none can.
static int take_in(const NestSurvey *survey, TileNest *nest, const Node *node, CutAxes axes) {
  TiledNode *tiled = &nest->nodes[node->id];
  if (tiled->is_tiled || tiled->is_exit)
    return memcmp(&tiled->axes, &axes, sizeof axes) != 0 ||
                   (tiled->is_exit && (axes.of[CUT_OUTER] < 0 || axes.of[CUT_INNER] >= 0))
               ? -1
               : tiled->pass + tiled->is_exit;
  bool is_bulky = survey->bulk[node->id] != ORDINARY;
  if (!tiled->follows_exit && (!is_bulky || op_is_leaf(node->op))) return 0;
  if (!is_bulky && !op_is_elementwise(node->op) && !node_is_move(node)) return -1;
  int pass = 0;
  for (int side = 0; side < node->operand_count; side++) {
    CutAxes of_operand;
    if (!follow_cuts(node, side, axes, &of_operand))
      return survey->bulk[node->id] == THIN && !tiled->follows_exit ? 0 : -1;
    int earliest = take_in(survey, nest, node->operands[side], of_operand);
    if (earliest < 0) return -1;
    if (earliest > pass) pass = earliest;
  }
  *tiled = (TiledNode){.is_tiled = true, .follows_exit = tiled->follows_exit, axes, .pass = pass};
  return pass;
}

static void take_exit(const NestSurvey *survey, TileNest *nest, const Node *node, int side,
                      CutAxes of_operand) {
  TiledNode exit = {.is_exit = true, .follows_exit = true, lift_cuts(node, side, of_operand)};
  const int *kept = exit.axes.of;
  if ((kept[CUT_PARALLEL] == NO_AXIS) != (nest->cuts[CUT_PARALLEL].extent == 1) ||
      (kept[CUT_OUTER] != NO_AXIS && kept[CUT_INNER] != NO_AXIS))
    return;
  exit.operand_axes[side] = of_operand;
  if (node->op == OP_CONTRACT)
    exit.operand_axes[!side] = cuts_of_other_factor(node, side, of_operand);
  for (int i = 0; i < node->operand_count; i++) {
    int earliest = take_in(survey, nest, node->operands[i], exit.operand_axes[i]);
    if (earliest < 0) return;
    if (earliest > exit.pass) exit.pass = earliest;
  }
  nest->nodes[node->id] = exit;
  PUSH(nest->graph->arena, nest->exits, node);
}

// The cuts spread from the first exit's tiles to all bulky values that are made from those, and
// every exit that they reach joins if it can.
static TileNest grow_nest(const NestSurvey *survey, const Node *first, CutAxes axes, Arena *arena) {
  TileNest nest = {survey->graph, survey->target, survey->maxima,
                   .nodes = NEW_ARRAY(arena, TiledNode, survey->graph->node_count)};
  CutAxes *reached = NEW_ARRAY(arena, CutAxes, survey->graph->node_count);
  int first_side = shrunk_side(survey, first);
  for (int cut = 0; cut < CUT_COUNT; cut++)
    nest.cuts[cut].extent =
        axes.of[cut] == NO_AXIS ? 1 : first->operands[first_side]->shape->extents[axes.of[cut]];
  take_exit(survey, &nest, first, first_side, axes);
  for (int i = 0; nest.exits.count && i < survey->order.count; i++) {
    const Node *node = survey->order.items[i];
    for (int side = 0; side < node->operand_count; side++)
      nest.nodes[node->id].follows_exit |= nest.nodes[node->operands[side]->id].follows_exit;
    for (int side = 0; side < node->operand_count; side++) {
      const Node *x = node->operands[side];
      CutAxes of_x = nest.nodes[x->id].is_tiled ? nest.nodes[x->id].axes : reached[x->id];
      if (survey->bulk[x->id] != BULKY || !x->batched || of_x.of[CUT_OUTER] < 0 ||
          of_x.of[CUT_INNER] < 0 || of_x.of[CUT_OUTER] == of_x.of[CUT_INNER])
        continue;
      if (survey->bulk[node->id]) reached[node->id] = lift_cuts(node, side, of_x);
      if (node->id > first->id && shrunk_side(survey, node) == side)
        take_exit(survey, &nest, node, side, of_x);
    }
  }
  return nest;
}

// The elements of the exits that sum over the outer cut, for which each part needs a partial sum.
static int64_t partial_size(const TileNest *nest) {
  int64_t size = 0;
  for (int i = 0; i < nest->exits.count; i++)
    if (nest->nodes[nest->exits.items[i]->id].axes.of[CUT_OUTER] == NO_AXIS)
      size += shape_size(nest->exits.items[i]->shape);
  return size;
}

static int longest_axis(const Shape *shape, int but, int nor) {
  int best = NO_AXIS;
  for (int axis = 0; axis < shape->rank; axis++)
    if (axis != but && axis != nor && shape->extents[axis] > (best < 0 ? 1 : shape->extents[best]))
      best = axis;
  return best;
}

// The two longest axes are cut in either order, and the third if it can be. More exits are better,
// and then fewer partial sums.
static TileNest best_nest(const NestSurvey *survey, const Node *first, Arena *arena) {
  const Shape *shape = first->operands[shrunk_side(survey, first)]->shape;
  int a = longest_axis(shape, NO_AXIS, NO_AXIS), b = longest_axis(shape, a, NO_AXIS);
  int c = survey->is_coarse ? NO_AXIS : longest_axis(shape, a, b);
  const CutAxes choices[] = {{{c, a, b}}, {{c, b, a}}, {{NO_AXIS, a, b}}, {{NO_AXIS, b, a}}};
  TileNest best = {0};
  if (b == NO_AXIS || (double)shape->extents[b] < 1.5 * tile_side(survey) ||
      shape->rank + 4 > MAX_RANK)
    return best;
  for (int i = c == NO_AXIS ? 2 : 0; i < COUNT_OF(choices); i++) {
    TileNest nest = grow_nest(survey, first, choices[i], arena);
    if (nest.exits.count > best.exits.count ||
        (nest.exits.count == best.exits.count && partial_size(&nest) < partial_size(&best)))
      best = nest;
  }
  return best;
}

// ---- Block sizes ----

// Even blocks of whole cache lines, about as long as wanted.
static void block_cut(const Target *target, Blocking *cut, double wanted, int64_t most_parts) {
  int64_t line = target->caches.line / real_bytes(target);
  int64_t count = (int64_t)fmax(1, round((double)cut->extent / fmax(wanted, (double)line)));
  int64_t parts = count < most_parts ? count : most_parts;
  cut->blocks = (count + parts / 2) / parts;
  cut->length = quotient_up(cut->extent, parts * cut->blocks * line) * line;
  if (cut->length > cut->extent) cut->length = cut->extent;
  cut->parts = quotient_up(cut->extent, cut->length * cut->blocks);
  cut->blocks = quotient_up(cut->extent, cut->length * cut->parts);
}

// It takes two blocks to pay for a part's own partial sums.
static void choose_blocks(const NestSurvey *survey, TileNest *nest) {
  const Target *target = nest->target;
  const Node *first = nest->exits.items[0];
  Blocking *parallel = &nest->cuts[CUT_PARALLEL], *outer = parallel + 1, *inner = parallel + 2;
  int64_t rows = survey->usual_rows;
  double size = (double)shape_size(first->operands[shrunk_side(survey, first)]->shape);
  *parallel = (Blocking){parallel->extent, 1, parallel->extent, 1};
  if (survey->is_coarse) {
    block_cut(target, outer, (double)outer->extent * GPU_TILE / (double)rows / size, 1);
    *inner = (Blocking){inner->extent, inner->extent, 1, 1};
    return;
  }
  double uncut = size / (double)parallel->extent / (double)outer->extent / (double)inner->extent;
  double side = tile_side(survey) / sqrt(uncut);
  int64_t workers = target->is_gpu ? GPU_BLOCKS : target->cores;
  double parts = fmin(fmin(MOST_PARTS, (double)outer->extent / (2 * tile_side(survey))),
                      (double)quotient_up(workers, rows * parallel->extent));
  block_cut(target, outer, side, partial_size(nest) ? (int64_t)fmax(1, parts) : outer->extent);
  block_cut(target, inner, side, 1);
}

// ---- One nest after another ----

typedef struct {
  NodeList exits;
  const Node **values;
} NestResults;

static const Node *replace_exit(Graph *graph, const Node *old, const Node *node, void *context) {
  (void)graph;
  const NestResults *replacement = context;
  int index = order_find(&replacement->exits, old);
  return index < 0 ? node : replacement->values[index];
}

// A maximum gets a node that no view will be merged into, so that later nests can find its bounds.
static void note_maxima(const TileNest *nest, const Node **values, Table *maxima) {
  for (int i = 0; i < nest->exits.count; i++) {
    if (!is_maximum(nest->exits.items[i])) continue;
    values[i] = graph_unary(nest->graph, OP_COPY, values[i]);
    *table_place(maxima, &values[i]->id, sizeof values[i]->id) = (void *)nest->exits.items[i];
  }
}

// The survey is taken afresh for each nest, since the results of one are the inputs of the next.
static bool tile_first_exit(Graph *graph, NodeList *roots, const Target *target, int64_t usual_rows,
                            Table *maxima, bool is_coarse) {
  Arena *arena = arena_create();
  NestSurvey survey = survey_graph(graph, roots, target, usual_rows, maxima, is_coarse, arena);
  const Node **values = NULL;
  for (int i = 0; i < survey.order.count && !values; i++) {
    if (shrunk_side(&survey, survey.order.items[i]) < 0) continue;
    TileNest nest = best_nest(&survey, survey.order.items[i], arena);
    if (!nest.exits.count) continue;
    choose_blocks(&survey, &nest);
    if (target->is_gpu && !is_coarse &&
        usual_rows * nest.cuts[CUT_PARALLEL].parts * nest.cuts[CUT_OUTER].parts < GPU_BLOCKS / 4)
      continue;
    values = build_nest(&nest);
    if (!values) continue;
    note_maxima(&nest, values, maxima);
    graph_rewrite(graph, roots->items, roots->count, replace_exit,
                  &(NestResults){nest.exits, values});
  }
  arena_destroy(arena);
  return values != NULL;
}

void tile_bulky_values(Graph *graph, NodeList *roots, const Target *target, int64_t usual_rows) {
  Table maxima = {.arena = graph->arena};
  while ((!target->is_gpu || target->uses[USE_LOOPS_IN_LAUNCHES]) &&
         tile_first_exit(graph, roots, target, usual_rows, &maxima, false))
    continue;
  while (target->is_gpu && tile_first_exit(graph, roots, target, usual_rows, &maxima, true))
    continue;
}
