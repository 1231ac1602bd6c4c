#include "ir/graph/print.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MAX_PRINTED_NUMBERS = 8 };

static void print_type(FILE *out, const Node *node) {
  fputs(type_name(node->type), out);
  if (!node->batched && node->shape->rank == 0) return;
  fputs(node->batched ? "[*" : "[", out);
  for (int axis = 0; axis < node->shape->rank; axis++) {
    fprintf(out, "%s%" PRId64, axis || node->batched ? ", " : "", node->shape->extents[axis]);
  }
  fputc(']', out);
}

static void print_operand(FILE *out, const Node *node) {
  if (node->op == OP_CONSTANT) {
    fprintf(out, "%.10g", node->number);
  } else {
    fprintf(out, "%%%d", node->id);
  }
}

static void print_numbers(FILE *out, const double *numbers, int64_t count) {
  for (int64_t i = 0; i < count && i < MAX_PRINTED_NUMBERS; i++) {
    fprintf(out, "%s%.10g", i ? ", " : " [", numbers[i]);
  }
  fputs(count > MAX_PRINTED_NUMBERS ? ", ...]" : "]", out);
}

static void print_letter(FILE *out, int label) {
  fputc('a' + label % 26, out);
  if (label >= 26) fprintf(out, "%d", label / 26);
}

// One index into the source, such as "2*a + c - 1", where a, b, c... are the view's own axes.
static void print_source_index(FILE *out, const View *view, int rank, int from) {
  bool empty = true;
  for (int axis = 0; axis < rank; axis++) {
    if (view->source_axis[axis] != from) continue;
    int64_t stride = view->stride[axis];
    fputs(empty ? (stride < 0 ? "-" : "") : (stride < 0 ? " - " : " + "), out);
    if (imaxabs(stride) != 1) fprintf(out, "%jd*", imaxabs(stride));
    print_letter(out, axis);
    empty = false;
  }
  int64_t offset = view->offset[from];
  if (empty) fprintf(out, "%" PRId64, offset);
  if (!empty && offset) fprintf(out, " %c %jd", offset < 0 ? '-' : '+', imaxabs(offset));
}

static void print_view(FILE *out, const View *view, const Shape *shape, const Shape *source) {
  fputs(" at [", out);
  for (int from = 0; from < source->rank; from++) {
    if (from) fputs(", ", out);
    print_source_index(out, view, shape->rank, from);
  }
  fputc(']', out);
}

static void print_labels(FILE *out, const char *before, const int8_t *labels, const Node *node) {
  fputs(before, out);
  for (int axis = 0; axis < node->shape->rank; axis++) print_letter(out, labels[axis]);
}

static void print_reduction(FILE *out, const Node *node) {
  static const char *const KINDS[] = {"sum", "max", "first_max", "argmax"};
  fprintf(out, " %s over", KINDS[node->reduce.kind]);
  for (int axis = 0; axis < node->operands[0]->shape->rank; axis++) {
    if (axis_in(node->reduce.axes, axis)) fprintf(out, " %d", axis);
  }
}

static void print_setting(FILE *out, int index) {
  static const char *const NAMES[SETTING_FIRST_OPTION] = {
      "seed",       "step",       "epoch",     "steps_per_epoch",
      "batch_rows", "draws_rows", "same_rows", "rate_scale"};
  if (index < SETTING_FIRST_OPTION) {
    fprintf(out, " %s", NAMES[index]);
  } else {
    fprintf(out, " option %d", index - SETTING_FIRST_OPTION);
  }
}

static void print_attributes(FILE *out, const Node *node) {
  switch (node->op) {
  case OP_CONSTANT: fprintf(out, " %.10g", node->number); break;
  case OP_LITERAL: print_numbers(out, node->numbers, shape_size(node->shape)); break;
  case OP_INPUT:
  case OP_VARIABLE: fprintf(out, " %d", node->index); break;
  case OP_SETTING: print_setting(out, node->index); break;
  case OP_RANDOM: fprintf(out, " site %08" PRIx32, node->site); break;
  case OP_COPY:
    if (node->packing.kind == PAIRS_OF_ROWS) fputs(" in pairs of rows", out);
    if (node->packing.kind == PAIRS_ALONG_AXIS)
      fprintf(out, " in pairs along axis %d", node->packing.axis);
    break;
  case OP_VIEW:
    print_view(out, node->view, node->shape, node->operands[0]->shape);
    if (view_is_inside(node->view, node->shape, node->operands[0]->shape)) break;
    fprintf(out, " else %.10g", node->view->fill);
    break;
  case OP_FOLD: print_view(out, node->view, node->operands[0]->shape, node->shape); break;
  case OP_CONCAT:
  case OP_GATHER:
  case OP_SCATTER: fprintf(out, " axis %d", node->axis); break;
  case OP_MIX: fprintf(out, " axis %d", node->mix.axis); break;
  case OP_REDUCE: print_reduction(out, node); break;
  case OP_CONTRACT:
    print_labels(out, " ", node->labels->operand[0], node->operands[0]);
    print_labels(out, ",", node->labels->operand[1], node->operands[1]);
    print_labels(out, "->", node->labels->result, node);
    break;
  case OP_SCAN_INDEX: fprintf(out, " of loop %d", node->scan.loop->id); break;
  case OP_SCAN_CARRY:
  case OP_SCAN_FINAL: fprintf(out, " %d of loop %d", node->scan.index, node->scan.loop->id); break;
  case OP_SCAN:
    fprintf(out, " loop %d, %" PRId64 " iterations%s", node->scan.loop->id,
            node->scan.loop->trip_count, node->scan.loop->reversed ? ", reversed" : "");
    break;
  default: break;
  }
}

// A scan's operands read "carry: first -> next".
static void print_operands(FILE *out, const Node *node) {
  bool is_scan = node->op == OP_SCAN;
  fputc('(', out);
  for (int i = 0; i < (is_scan ? scan_carry_count(node) : node->operand_count); i++) {
    if (i) fputs(", ", out);
    print_operand(out, node->operands[i]);
    if (!is_scan) continue;
    fputs(": ", out);
    print_operand(out, scan_first(node, i));
    fputs(" -> ", out);
    print_operand(out, scan_next(node, i));
  }
  fputc(')', out);
}

static void print_definition(FILE *out, const Node *node) {
  fprintf(out, "%%%d", node->id);
  if (node->op != OP_SCAN) {
    fputs(": ", out);
    print_type(out, node);
  }
  fprintf(out, " = %s", op_name(node->op));
  if (!op_is_leaf(node->op)) print_operands(out, node);
  print_attributes(out, node);
}

// One line, with its newline:
//   %12: f32[*, 10] = contract(%3, %7) a,ab->b  # dense 4:8
// The star stands for the batch. Operands that are constants are written as numbers.
static void print_node(FILE *out, const Node *node) {
  static const char *const PHASES[] = {"", " backward", " update"};
  const Origin *origin = &node->origin;
  bool has_scope = origin->scope && *origin->scope;
  print_definition(out, node);
  if (has_scope || origin->line || origin->phase != PHASE_FORWARD) fputs("  #", out);
  if (has_scope) fprintf(out, " %s", origin->scope);
  if (origin->line) fprintf(out, " %d:%d", origin->line, origin->column);
  fprintf(out, "%s\n", PHASES[origin->phase]);
}

static void print_entry(FILE *out, const Module *module, const Entry *entry) {
  NodeList roots = entry_roots(module->graph->arena, entry);
  fprintf(out, "\n%s {\n", entry->name);
  NodeList order = graph_order(module->graph, roots.items, roots.count);
  for (int i = 0; i < order.count; i++) {
    const Node *node = order.items[i];
    if (node->op == OP_CONSTANT || node->op == OP_INPUT || node->op == OP_VARIABLE) continue;
    fprintf(out, "%*s", node->inside ? 4 + 2 * node->inside->depth : 2, "");
    print_node(out, node);
  }
  for (int i = 0; i < roots.count; i++) {
    int output = i - entry->assignments.count;
    if (output < 0) {
      fprintf(out,
              "  assign %s = ", module->variables.items[entry->assignments.items[i].variable].name);
    } else {
      fprintf(out, "  output %s = ", entry->outputs.items[output].name);
    }
    print_operand(out, roots.items[i]);
    fputc('\n', out);
  }
  fputs("}\n", out);
}

static void print_leaf(FILE *out, const Node *node, const char *kind, const char *name) {
  fprintf(out, "%%%d: ", node->id);
  print_type(out, node);
  fprintf(out, " = %s %s\n", kind, name);
}

void print_module(FILE *out, const Module *module) {
  static const char *const ROLES[] = {[ROLE_PARAMETER] = "parameter",       [ROLE_STATE] = "state",
                                      [ROLE_OPTIMIZER] = "optimizer state", [ROLE_TOTAL] = "total",
                                      [ROLE_PICTURE] = "picture",           [ROLE_FAULT] = "fault"};
  for (int i = 0; i < module->columns.count; i++) {
    const Column *column = &module->columns.items[i];
    print_leaf(out, column->node, column->is_target ? "target" : "input", column->name);
  }
  for (int i = 0; i < module->variables.count; i++) {
    const Variable *variable = &module->variables.items[i];
    print_leaf(out, variable->node, ROLES[variable->role], variable->name);
  }
  for (int i = 0; i < module->entries.count; i++)
    print_entry(out, module, &module->entries.items[i]);
}
