// What a matmul needs on a CPU beyond a register tile: its panel, K-blocking, and zero skipping.
#include "codegen/kernel/index.h"
#include "codegen/schedule/choosing.h"

#include <math.h>
#include <stdlib.h>

// The panel is the operand that alone fills vectors, or else the larger one.
static int panel_operand(const Schedule *schedule) {
  double sizes[MATMUL_ROLES] = {1, 1, 1, 1};
  for (int a = 0; a < schedule->outputs; a++) {
    MatmulRole role = matmul_role(schedule->kernel, axis_at(schedule, a), 1);
    if (a == schedule->vector_axis && role != MATMUL_BATCH) return role == MATMUL_N;
    sizes[role] *= (double)axis_at(schedule, a)->usual;
  }
  return sizes[MATMUL_N] > sizes[MATMUL_M];
}

void choose_panel(Schedule *schedule) {
  schedule->panel = panel_operand(schedule);
  schedule->roles = NEW_ARRAY(schedule->kernel->pool->arena, MatmulRole, schedule->outputs);
  for (int a = 0; a < schedule->outputs; a++)
    schedule->roles[a] = matmul_role(schedule->kernel, axis_at(schedule, a), schedule->panel);
}

double tiles_along(const Schedule *schedule, MatmulRole role) {
  double tiles = 1;
  for (int a = 0; a < schedule->outputs; a++)
    if (schedule->roles[a] == role) tiles *= (double)tile_count(&schedule->cuts[a]);
  return tiles;
}

double reach_along(const Schedule *schedule, const Expr *load, int axis, int64_t elements) {
  int64_t stride = 0;
  if (!index_stride(schedule->kernel->pool, load->operands[0], axis_at(schedule, axis)->variable,
                    &stride))
    return INFINITY;
  return (double)llabs(stride) * (double)(elements - 1);
}

bool is_contiguous_along(const Schedule *schedule, const Expr *load, int axis) {
  int64_t stride = 0;
  return index_stride(schedule->kernel->pool, load->operands[0], axis_at(schedule, axis)->variable,
                      &stride) &&
         stride == 1;
}

double sum_depth(const Kernel *kernel) {
  double depth = 1;
  for (int a = 0; a < kernel->axes.count; a++)
    if (kernel->axes.items[a].role == AXIS_REDUCED) depth *= (double)kernel->axes.items[a].usual;
  return depth;
}

// ---- K-blocking: a very long sum would push its operands out of the cache before their reuse ----

enum { LEAST_TILES = 4 };

// A sum of at least `long_sum` terms is cut into K-blocks of `block` terms.
typedef struct {
  double long_sum, block;
} Depths;

// Where terms are neighbours in the M operand, 64 rows of a K-block fill a task's share of the
// second cache.
static Depths packed_depths(const Schedule *schedule) {
  double block = block_capacity(schedule) / 64;
  return (Depths){3 * block, block};
}

static Depths strided_depths(const Schedule *schedule) {
  double block = (double)target_strided_terms(schedule->target, has_plain_sum(schedule));
  return (Depths){1.5 * block, block};
}

bool has_plain_sum(const Schedule *schedule) {
  return schedule->kernel->axes.count == schedule->outputs + 1 && !schedule->kernel->in_microbatch;
}

// The condition under which the write only adds the sum to what is there, or NULL.
static const Expr *adding_condition(const Kernel *kernel, Write write) {
  if (write.value == kernel->reduced) return expr_bool(kernel->pool, false);
  if (write.value->op != EXPR_ADD || write.value->operands[1] != kernel->reduced) return NULL;
  const Expr *old = write.value->operands[0];
  bool is_same_place = old->op == EXPR_LOAD && old->array == write.place->array &&
                       old->operands[0] == write.place->operands[0];
  return is_same_place ? old->operands[1] : NULL;
}

static bool is_read(const Kernel *kernel, const KernelArray *array) {
  for (int w = 0; w < kernel->writes.count; w++) {
    ExprList all = expr_order(kernel->pool, &kernel->writes.items[w].value, 1);
    for (int i = 0; i < all.count; i++)
      if (all.items[i]->array == array) return true;
  }
  return false;
}

const Expr *waiting_place(const Kernel *kernel, const Expr **adds) {
  *adds = kernel->writes.count == 1 ? adding_condition(kernel, kernel->writes.items[0]) : NULL;
  for (int w = 0; w < kernel->writes.count; w++) {
    const Expr *place = kernel->writes.items[w].place;
    if (place->array->type == kernel->pool->real && (*adds || !is_read(kernel, place->array)))
      return place;
  }
  return NULL;
}

static bool is_packed(const Schedule *schedule, const Expr *load) {
  return reach_along(schedule, load, schedule->kernel->axes.count - 1, 2) <
         (double)line_elements(schedule);
}

double likely_k_blocks(const Schedule *schedule) {
  const Kernel *kernel = schedule->kernel;
  double depth = sum_depth(kernel);
  if (!schedule->target->uses[USE_K_BLOCKING] || !kernel_is_matmul(kernel) ||
      depth < strided_depths(schedule).long_sum)
    return 1;
  for (int side = 0; side < 2; side++)
    if (is_packed(schedule, kernel->term->operands[side])) return 1;
  return ceil(depth / strided_depths(schedule).block);
}

void choose_k_block(Schedule *schedule) {
  const Kernel *kernel = schedule->kernel;
  double depth = sum_depth(kernel);
  if (!schedule->target->uses[USE_K_BLOCKING] || !kernel_is_matmul(kernel) ||
      kernel->axes.count == schedule->outputs)
    return;
  const Expr *block = kernel->term->operands[1 - schedule->panel];
  Depths depths = is_packed(schedule, block) ? packed_depths(schedule) : strided_depths(schedule);
  // A matrix unit is so fast that it pays to keep even the M operand for the next panel.
  double reuse = tiles_along(schedule, MATMUL_M) *
                 (schedule->matrix.depth ? tiles_along(schedule, MATMUL_N) : 1);
  if (depth < depths.long_sum || schedule->vector_axis >= schedule->outputs ||
      !waiting_place(kernel, &(const Expr *){NULL}) || reuse < LEAST_TILES)
    return;
  for (int a = 0; a < schedule->outputs; a++)
    if (axis_at(schedule, a)->role == AXIS_ORDERED) return;
  int64_t extent = axis_at(schedule, schedule->outputs)->usual;
  int64_t elements = quotient_up(extent, (int64_t)ceil(depth / depths.block));
  int64_t line = line_elements(schedule);
  if (elements > 4 * line) elements = round_up(elements, line);
  if (elements < extent) schedule->k_block = elements;
}

// ---- Zero skipping: inputs of bytes, such as pixels, are often mostly zero ----

enum { LEAST_DEPTH = 16, LEAST_COLUMNS = 32 };

static bool shows_bytes(const Node *node) {
  switch (node->op) {
  case OP_INPUT: return node->type == TYPE_U8;
  case OP_CAST:
  case OP_COPY:
  case OP_RESHAPE: return shows_bytes(node->operands[0]);
  case OP_MULTIPLY:
  case OP_DIVIDE: return node->operands[1]->op == OP_CONSTANT && shows_bytes(node->operands[0]);
  default: return false;
  }
}

// Only a plain matrix product: two output axes, and one sum.
void choose_sparse_operand(Schedule *schedule) {
  const Kernel *kernel = schedule->kernel;
  if (!schedule->target->uses[USE_ZERO_SKIPPING] || kernel->row_tile || !kernel_is_matmul(kernel) ||
      schedule->outputs != 2 || kernel->axes.count != 3 ||
      axis_at(schedule, 1)->usual < LEAST_COLUMNS || axis_at(schedule, 2)->usual < LEAST_DEPTH)
    return;
  for (int operand = 1; operand >= 0; operand--) {
    const Expr *load = kernel->term->operands[operand];
    if (shows_bytes(kernel->arguments.items[load->array->index].buffer->node) &&
        load->array->type == kernel->pool->real && expr_is(load->operands[1], true) &&
        matmul_role(kernel, axis_at(schedule, 1), operand) == MATMUL_M &&
        (is_contiguous_along(schedule, load, 0) || is_contiguous_along(schedule, load, 2)))
      schedule->sparse = load;
  }
}
