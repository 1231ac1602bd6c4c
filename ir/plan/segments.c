// Which scatters go by sorted indices. Sorted, the rows of the result are independent sums, which
// threads share and which need no zeros first. Unsorted, values are added where they belong.
#include "ir/plan/planner.h"

enum {
  WIDE_ROW = 8,       // elements, beside which the sort's work for each row is small
  FEW_INDICES = 4096, // so many, added one by one, do not drift
  SORTING_FLOPS = 64, // what takes as long as sorting one index does
};

bool has_wide_rows(const Node *scatter) {
  return shape_span(scatter->shape, scatter->axis + 1, scatter->shape->rank) >= WIDE_ROW;
}

bool is_worth_sorting(const Planner *planner, const Node *scatter, bool sums_batch) {
  return planner->target->uses[USE_SORTED_SCATTERS] &&
         (sums_batch || has_wide_rows(scatter) ||
          shape_size(scatter->operands[1]->shape) > FEW_INDICES);
}

static Buffer *list_buffer(Planner *planner, const Node *scatter, int64_t length, bool batched) {
  Shape *shape = arena_copy(planner->arena, &(Shape){1, {length}}, sizeof(Shape));
  Buffer *buffer = buffer_create(
      planner, &(Node){.type = TYPE_I32, .batched = batched, .shape = shape}, layout_dense(shape));
  buffer->node = scatter;
  PUSH(planner->arena, planner->result->buffers, buffer);
  return buffer;
}

void add_segments(Planner *planner, AccessList *accesses, const Segments *segments,
                  const Node *scatter) {
  PUSH(planner->arena, *accesses, (Access){.value = scatter, .buffer = segments->ends});
  PUSH(planner->arena, *accesses, (Access){.value = scatter, .buffer = segments->order});
}

void make_sorting(Planner *planner, Job *job, const Node *scatter, bool sums_batch) {
  const Node *indices = scatter->operands[1];
  int64_t keys = scatter->shape->extents[scatter->axis], count = shape_size(indices->shape);
  Segments *segments = NEW(planner->arena, Segments);
  *segments =
      (Segments){indices, list_buffer(planner, scatter, keys, indices->batched && !sums_batch),
                 list_buffer(planner, scatter, count, indices->batched)};
  Group *group = job->group;
  group->kind = GROUP_SORT;
  group->segments = segments;
  group->batched = segments->ends->batched;
  *(group->batched ? &group->flops_per_row : &group->flops) += SORTING_FLOPS / 4.0 * (double)keys;
  *(indices->batched ? &group->flops_per_row : &group->flops) += SORTING_FLOPS * (double)count;
  add_segments(planner, &group->writes, segments, scatter);
  job->varies |= sums_batch;
}
