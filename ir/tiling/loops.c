// A nest's loops, as scans. Tiles have no axes of extent 1, so that no reshape stands between a
// contraction and its epilogue.
#include "ir/tiling/tiling.h"

#include <math.h>

// The loop counters that pick a tile, and the cut that each belongs to.
typedef enum { AT_ELEMENT, AT_PART, AT_OUTER, AT_INNER, COUNTERS } TileCounter;
static const CutLevel CUT_OF[COUNTERS] = {CUT_PARALLEL, CUT_OUTER, CUT_OUTER, CUT_INNER};

typedef struct {
  const Node *value;
  int pass;
} BuiltTile;

typedef struct {
  const TileNest *nest;
  Graph *graph;
  int64_t counts[COUNTERS];
  const Node *counters[COUNTERS];
  const Loop *parallel, *outer;
  BuiltTile *tiles; // by node id; an exit's is its result for one block of the outer cut
  NodeList passes;  // the SCAN of each finished one
} NestBuilder;

// The arguments of graph_scan.
typedef struct {
  NodeList carries, first, next;
} ScanArguments;

static Shape tile_shape(const TileNest *nest, const Node *node, CutAxes axes) {
  Shape shape = *node->shape;
  for (int cut = 0; cut < CUT_COUNT; cut++)
    if (axes.of[cut] != NO_AXIS) shape.extents[axes.of[cut]] = nest->cuts[cut].length;
  return shape;
}

// ---- Tiles ----

// Zeros lie past the input's end. A contraction reads from a copy in which each tile is contiguous.
static const Node *tile_of_input(const NestBuilder *builder, const Node *x, CutAxes axes,
                                 bool is_packed) {
  const Blocking *cuts = builder->nest->cuts;
  const int64_t strides[COUNTERS] = {1, cuts[CUT_OUTER].length,
                                     cuts[CUT_OUTER].length * cuts[CUT_OUTER].parts,
                                     cuts[CUT_INNER].length};
  Shape shape = {0}, tile = tile_shape(builder->nest, x, axes);
  View view = {0};
  for (int i = 0; i < COUNTERS + tile.rank; i++) {
    int along = i < COUNTERS ? axes.of[CUT_OF[i]] : i - COUNTERS;
    if (i < COUNTERS ? along == NO_AXIS : tile.extents[along] == 1) continue;
    view.source_axis[shape.rank] = along;
    view.stride[shape.rank] = i < COUNTERS ? strides[i] : 1;
    shape_append(&shape, i < COUNTERS ? builder->counts[i] : tile.extents[along]);
  }
  if (is_packed && x->op == OP_COPY && x->operands[0]->batched == x->batched) x = x->operands[0];
  x = graph_view(builder->graph, x, &shape, &view);
  if (is_packed) x = graph_unary(builder->graph, OP_COPY, x);
  for (int i = 0; i < COUNTERS; i++)
    if (axes.of[CUT_OF[i]] != NO_AXIS) x = graph_gather(builder->graph, x, builder->counters[i], 0);
  return x;
}

static const Node *tile_of(NestBuilder *builder, const Node *node, CutAxes axes, bool is_packed);

// Past the end of an axis that an exit reduces, its operands must add nothing.
static const Node *without_padding(const NestBuilder *builder, const Node *exit, int side,
                                   const Node *tile) {
  Graph *graph = builder->graph;
  const TiledNode *tiled = &builder->nest->nodes[exit->id];
  bool pads = false;
  for (int level = CUT_OUTER; level < CUT_COUNT; level++) {
    const Blocking *cut = &builder->nest->cuts[level];
    pads |=
        tiled->axes.of[level] == NO_AXIS && cut->length * cut->parts * cut->blocks > cut->extent;
  }
  if (!pads) return tile;
  const Node *inside = graph_constant(graph, TYPE_BOOL, exit->operands[side]->shape, 1);
  return graph_select(graph, tile_of_input(builder, inside, tiled->operand_axes[side], false), tile,
                      graph_scalar(graph, TYPE_F32, is_maximum(exit) ? -(double)INFINITY : 0));
}

// The node's operation on tiles of its operands.
static const Node *compute_tile(NestBuilder *builder, const Node *node) {
  Graph *graph = builder->graph;
  const TiledNode *tiled = &builder->nest->nodes[node->id];
  const Node *x[3] = {0};
  Shape shapes[3] = {0}, shape = tile_shape(builder->nest, node, tiled->axes);
  for (int side = 0; side < node->operand_count; side++) {
    CutAxes axes;
    if (tiled->is_exit)
      axes = tiled->operand_axes[side];
    else
      follow_cuts(node, side, tiled->axes, &axes);
    x[side] = tile_of(builder, node->operands[side], axes, node->op == OP_CONTRACT);
    if (tiled->is_exit) x[side] = without_padding(builder, node, side, x[side]);
    shapes[side] = tile_shape(builder->nest, node->operands[side], axes);
  }
  graph->origin = node->origin;
  if (op_is_elementwise(node->op)) return graph_elementwise_like(graph, node, x);
  if (node->op == OP_REDUCE) {
    AxisSet axes = 0;
    for (int axis = 0, place = 0; axis < shapes[0].rank; axis++)
      if (shapes[0].extents[axis] > 1) axes |= (AxisSet)axis_in(node->reduce.axes, axis) << place++;
    return graph_reduce(graph, x[0], node->reduce.kind, axes);
  }
  for (int side = 0; side < node->operand_count; side++)
    x[side] = graph_reshape(graph, x[side], &shapes[side]);
  if (node->op == OP_CONTRACT) x[0] = graph_contract(graph, x[0], x[1], shape.rank, node->labels);
  if (node->op == OP_VIEW) x[0] = graph_view(graph, x[0], &shape, node->view);
  shape = shape_without(&shape, shape_unit_axes(&shape));
  return graph_reshape(graph, x[0], &shape);
}

// A later pass reads the costly tiles of an earlier one from a stack, and computes the rest again.
// A GPU's blocks have no room for a stack of several.
static const Node *tile_of(NestBuilder *builder, const Node *node, CutAxes axes, bool is_packed) {
  const TiledNode *tiled = &builder->nest->nodes[node->id];
  if (!tiled->is_tiled && !tiled->is_exit) return tile_of_input(builder, node, axes, is_packed);
  BuiltTile *built = &builder->tiles[node->id];
  if (built->value && (tiled->is_exit || built->pass == builder->passes.count)) return built->value;
  bool stacks = !builder->nest->target->is_gpu || builder->counts[AT_INNER] == 1;
  if (built->value && stacks && (node->op == OP_CONTRACT || op_cost(node->op) > 1) &&
      node->batched && node_varies_in(built->value, builder->outer)) {
    const Node *scan = builder->passes.items[built->pass];
    if (!node_varies_in(built->value, scan->scan.loop)) return built->value;
    return graph_gather(builder->graph, graph_scan_stack(builder->graph, scan, built->value),
                        builder->counters[AT_INNER], 0);
  }
  *built = (BuiltTile){compute_tile(builder, node), builder->passes.count};
  return built->value;
}

// ---- Sums over blocks ----

static const Node *combined(Graph *graph, const Node *exit, const Node *so_far, const Node *more) {
  return graph_binary(graph, is_maximum(exit) ? OP_MAXIMUM : OP_ADD, so_far, more);
}

// A new carry for the exit, whose next value is to be added to the list.
static const Node *open_carry(Graph *graph, ScanArguments *all, const Loop *loop, const Node *exit,
                              const Shape *shape) {
  const Node *carry = graph_scan_carry(graph, loop, all->carries.count, TYPE_F32, shape, true);
  PUSH(graph->arena, all->carries, carry);
  PUSH(graph->arena, all->first,
       graph_constant(graph, TYPE_F32, shape, is_maximum(exit) ? -(double)INFINITY : 0));
  return carry;
}

static const Node *close_loop(Graph *graph, const Loop *loop, const ScanArguments *all) {
  return graph_scan(graph, loop, all->carries.count, all->carries.items, all->first.items,
                    all->next.items);
}

// Adds the exit's tile to its running result. One that keeps the inner axis has that in a carry of
// the outer loop, with a row for each inner block.
static const Node *accumulate(NestBuilder *builder, const Node *exit, const Node *tile,
                              ScanArguments *inner, ScanArguments *outer) {
  Graph *graph = builder->graph;
  const Node *counter = builder->counters[AT_INNER];
  if (builder->nest->nodes[exit->id].axes.of[CUT_INNER] == NO_AXIS) {
    const Node *carry = open_carry(graph, inner, counter->scan.loop, exit, tile->shape);
    PUSH(graph->arena, inner->next, combined(graph, exit, carry, tile));
    return carry;
  }
  Shape rows = {1, {builder->counts[AT_INNER]}};
  for (int axis = 0; axis < tile->shape->rank; axis++)
    shape_append(&rows, tile->shape->extents[axis]);
  const Node *carry = open_carry(graph, outer, builder->outer, exit, &rows);
  PUSH(graph->arena, outer->next,
       combined(graph, exit, graph_gather(graph, carry, counter, 0), tile));
  return carry;
}

// Leaves a tile for each exit of the pass: its result for this outer block, or else the carry of
// the outer loop that sums those. Fails if a tile is the same in all iterations of some loop.
static bool build_pass(NestBuilder *builder, const Loop *loop, ScanArguments *outer) {
  Graph *graph = builder->graph;
  const TileNest *nest = builder->nest;
  int pass = builder->passes.count, first_stacked = outer->next.count;
  ScanArguments inner = {0};
  builder->counters[AT_INNER] = graph_scan_index(graph, loop);
  for (int i = 0; i < nest->exits.count; i++) {
    const Node *exit = nest->exits.items[i];
    if (nest->nodes[exit->id].pass != pass) continue;
    const Node *tile = compute_tile(builder, exit);
    if (!tile->batched || !node_varies_in(tile, builder->parallel) ||
        !node_varies_in(tile, builder->outer) || !node_varies_in(tile, loop))
      return false;
    builder->tiles[exit->id].value = accumulate(builder, exit, tile, &inner, outer);
  }
  const Node *scan = close_loop(graph, loop, &inner);
  PUSH(graph->arena, builder->passes, scan);
  for (int i = first_stacked; i < outer->next.count; i++)
    outer->next.items[i] = graph_scan_stack(graph, scan, outer->next.items[i]);
  for (int i = 0; i < nest->exits.count; i++) {
    const Node *exit = nest->exits.items[i], **value = &builder->tiles[exit->id].value;
    if (nest->nodes[exit->id].pass != pass || (*value)->scan.loop != loop) continue;
    *value = graph_scan_final(graph, scan, (*value)->scan.index);
    if (nest->nodes[exit->id].axes.of[CUT_OUTER] != NO_AXIS) continue;
    const Node *carry = open_carry(graph, outer, builder->outer, exit, (*value)->shape);
    PUSH(graph->arena, outer->next, combined(graph, exit, carry, *value));
    *value = carry;
  }
  return true;
}

// From [elements x parts, outer blocks, inner blocks, a tile's axes...] to the exit's own shape.
static const Node *assemble(const NestBuilder *builder, const Node *exit, const Node *tiles) {
  Graph *graph = builder->graph;
  CutAxes axes = builder->nest->nodes[exit->id].axes;
  Shape shape = {0}, padded = tile_shape(builder->nest, exit, axes);
  for (int i = 0; i < COUNTERS; i++)
    shape_append(&shape, i == AT_PART || axes.of[CUT_OF[i]] != NO_AXIS ? builder->counts[i] : 1);
  for (int axis = 0; axis < padded.rank; axis++) shape_append(&shape, padded.extents[axis]);
  tiles = graph_reshape(graph, tiles, &shape);
  if (axes.of[CUT_OUTER] == NO_AXIS) {
    tiles = graph_reduce(graph, tiles, exit->op == OP_REDUCE ? exit->reduce.kind : REDUCE_SUM,
                         1U << AT_PART);
    shape.extents[AT_PART] = 1;
    tiles = graph_reshape(graph, tiles, &shape);
  }
  static const TileCounter MAJOR_FIRST[] = {AT_ELEMENT, AT_OUTER, AT_PART, AT_INNER};
  int order[MAX_RANK], count = 0;
  for (int axis = NO_AXIS; axis < padded.rank; axis++) {
    for (int i = 0; i < COUNTERS; i++) {
      if (axes.of[CUT_OF[MAJOR_FIRST[i]]] != axis) continue;
      order[count++] = (int)MAJOR_FIRST[i];
      if (axis != NO_AXIS) padded.extents[axis] *= shape.extents[MAJOR_FIRST[i]];
    }
    if (axis != NO_AXIS) order[count++] = COUNTERS + axis;
  }
  const Node *whole = graph_reshape(graph, graph_transpose(graph, tiles, order), &padded);
  View cropped = view_identity(padded.rank);
  return graph_view(graph, whole, exit->shape, &cropped);
}

// ---- The nest ----

// For each outer block of each parallel iteration, the inner blocks between its masked ends.
static const TfccRange *live_ranges(const NestBuilder *builder) {
  const int64_t *counts = builder->counts;
  int64_t blocks = counts[AT_PART] * counts[AT_OUTER];
  TfccRange *ranges = NEW_ARRAY(builder->graph->arena, TfccRange, counts[AT_ELEMENT] * blocks);
  for (int64_t i = 0; i < blocks; i++) {
    int64_t block = i % counts[AT_OUTER] * counts[AT_PART] + i / counts[AT_OUTER];
    TfccRange live = {0, counts[AT_INNER]};
    while (live.end > 1 && tile_is_masked(builder->nest, block, live.end - 1)) live.end--;
    while (live.first < live.end - 1 && tile_is_masked(builder->nest, block, live.first))
      live.first++;
    for (int64_t element = 0; element < counts[AT_ELEMENT]; element++)
      ranges[element * blocks + i] = live;
  }
  return ranges;
}

// A digit of the parallel loop's position. Looked up in a table, it stays part of an address.
static const Node *parallel_digit(const NestBuilder *builder, int64_t weight, int64_t base) {
  Graph *graph = builder->graph;
  Shape shape = {1, {builder->parallel->trip_count}};
  const Node *position = graph_scan_index(graph, builder->parallel);
  if (base == shape.extents[0]) return position;
  double *digits = NEW_ARRAY(graph->arena, double, shape.extents[0]);
  for (int64_t i = 0; i < shape.extents[0]; i++) digits[i] = (double)(i / weight % base);
  return graph_gather(graph, graph_literal(graph, TYPE_I32, &shape, digits), position, 0);
}

const Node **build_nest(const TileNest *nest) {
  Graph *graph = nest->graph;
  const Blocking *cuts = nest->cuts;
  NestBuilder builder = {nest,
                         graph,
                         {cuts[CUT_PARALLEL].parts, cuts[CUT_OUTER].parts, cuts[CUT_OUTER].blocks,
                          cuts[CUT_INNER].blocks},
                         .tiles = NEW_ARRAY(graph->arena, BuiltTile, graph->node_count)};
  const int64_t *counts = builder.counts;
  graph->origin = nest->exits.items[0]->origin;
  builder.parallel = graph_loop_like(
      graph, (Loop){.trip_count = counts[AT_ELEMENT] * counts[AT_PART], .is_parallel = true});
  builder.outer = graph_loop(graph, builder.parallel, counts[AT_OUTER], false);
  builder.counters[AT_ELEMENT] = parallel_digit(&builder, counts[AT_PART], counts[AT_ELEMENT]);
  builder.counters[AT_PART] = parallel_digit(&builder, 1, counts[AT_PART]);
  builder.counters[AT_OUTER] = graph_scan_index(graph, builder.outer);

  Loop inner = {builder.outer, .trip_count = counts[AT_INNER], .stacks_in_place = true,
                .live = live_ranges(&builder)};
  ScanArguments outer = {0};
  for (int i = 0; i < nest->exits.count; i++)
    while (builder.passes.count <= nest->nodes[nest->exits.items[i]->id].pass)
      if (!build_pass(&builder, graph_loop_like(graph, inner), &outer)) return NULL;

  const Node *outer_scan = close_loop(graph, builder.outer, &outer);
  const Node *parallel_scan = close_loop(graph, builder.parallel, &(ScanArguments){0});
  const Node **values = NEW_ARRAY(graph->arena, const Node *, nest->exits.count);
  for (int i = 0; i < nest->exits.count; i++) {
    const Node *value = builder.tiles[nest->exits.items[i]->id].value;
    value = value->op == OP_SCAN_CARRY ? graph_scan_final(graph, outer_scan, value->scan.index)
                                       : graph_scan_stack(graph, outer_scan, value);
    values[i] =
        assemble(&builder, nest->exits.items[i], graph_scan_stack(graph, parallel_scan, value));
  }
  return values;
}
