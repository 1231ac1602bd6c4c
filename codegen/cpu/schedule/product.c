// The parts that a product's operands play. One (the panel) is read again by each tile along the
// axes of the other (the block).
#include "codegen/cpu/schedule/schedule.h"
#include "codegen/kernel/index.h"

#include <math.h>
#include <stdlib.h>

static bool operand_uses(const Schedule *schedule, int operand, int axis) {
  const Kernel *kernel = schedule->kernel;
  return expr_uses(kernel->pool, kernel->term->operands[operand],
                   axis_at(schedule, axis)->variable);
}

// The panel is the operand that alone fills vectors, or else the larger one.
static int panel_operand(const Schedule *schedule) {
  int vectors = schedule->vector_axis;
  if (vectors != NO_AXIS &&
      operand_uses(schedule, 0, vectors) != operand_uses(schedule, 1, vectors))
    return operand_uses(schedule, 1, vectors);
  double elements[2] = {1, 1};
  for (int a = 0; a < schedule->outputs; a++)
    for (int operand = 0; operand < 2; operand++)
      if (operand_uses(schedule, operand, a))
        elements[operand] *= (double)axis_at(schedule, a)->usual;
  return elements[1] > elements[0];
}

void choose_sides(Schedule *schedule) {
  schedule->sides = NEW_ARRAY(schedule->kernel->pool->arena, Side, schedule->outputs);
  if (!kernel_is_contraction(schedule->kernel)) return;
  int panel = schedule->panel = panel_operand(schedule);
  for (int a = 0; a < schedule->outputs; a++)
    if (operand_uses(schedule, panel, a) != operand_uses(schedule, 1 - panel, a))
      schedule->sides[a] = operand_uses(schedule, panel, a) ? SIDE_PANEL : SIDE_BLOCK;
}

double tiles_on_side(const Schedule *schedule, Side side) {
  double tiles = 1;
  for (int a = 0; a < schedule->outputs; a++)
    if (schedule->sides[a] == side) tiles *= (double)tile_count(&schedule->cuts[a]);
  return tiles;
}

double reach_along(const Schedule *schedule, const Expr *load, int axis, int64_t elements) {
  int64_t stride = 0;
  if (!index_stride(schedule->kernel->pool, load->operands[0], axis_at(schedule, axis)->variable,
                    &stride))
    return INFINITY;
  return (double)llabs(stride) * (double)(elements - 1);
}

double sum_depth(const Kernel *kernel) {
  double depth = 1;
  for (int a = 0; a < kernel->axes.count; a++)
    if (kernel->axes.items[a].role == AXIS_REDUCED) depth *= (double)kernel->axes.items[a].usual;
  return depth;
}
