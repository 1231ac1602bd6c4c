#include "codegen/kernel/print.h"

#include "ir/support/text.h"

#include <inttypes.h>
#include <stdlib.h>

// An expression that one statement uses twice is printed once, under a name.
typedef struct {
  Pool *pool;
  Text text;
  Table names; // by id
  int name_count;
  int indent;
  const Expr *calls[CALL_FIRST_ITERATION + MAX_SCAN_DEPTH]; // those seen
} KernelPrinter;

static const char *const scalar_names[] = {"real", "i32", "bool", "index"};

static void print_expr(KernelPrinter *printer, const Expr *expr);

static void print_sum(KernelPrinter *printer, const Expr *sum) {
  for (int i = 0; i < sum->operand_count; i++) {
    int64_t factor = sum->factors[i];
    text_add(&printer->text, "%s", i ? (factor < 0 ? " - " : " + ") : (factor < 0 ? "-" : ""));
    if (llabs(factor) != 1) text_add(&printer->text, "%lld*", llabs(factor));
    print_expr(printer, sum->operands[i]);
  }
  if (sum->constant)
    text_add(&printer->text, " %c %lld", sum->constant < 0 ? '-' : '+', llabs(sum->constant));
}

static void print_load(KernelPrinter *printer, const Expr *load) {
  text_add(&printer->text, "%s_%s%d[", number_name(load->array->type),
           load->array->kind == ARRAY_ARGUMENT ? "arg" : "local", load->array->index);
  print_expr(printer, load->operands[0]);
  if (!expr_is(load->operands[1], true)) {
    text_add(&printer->text, " if ");
    print_expr(printer, load->operands[1]);
  }
  text_add(&printer->text, "]");
}

static void print_operation(KernelPrinter *printer, const Expr *expr) {
  text_add(&printer->text, "%s(",
           expr->op == EXPR_CAST ? scalar_names[expr->type] : expr_op_name(expr->op));
  for (int i = 0; i < expr->operand_count; i++) {
    if (i) text_add(&printer->text, ", ");
    print_expr(printer, expr->operands[i]);
  }
  if (expr->constant) text_add(&printer->text, ", %" PRId64, expr->constant);
  text_add(&printer->text, ")");
}

static void print_expr(KernelPrinter *printer, const Expr *expr) {
  static const char *const fields[] = {"rows", "first_row", "first_task", "end_task", "accumulate"};
  Text *text = &printer->text;
  const char *name =
      expr->name ? expr->name : table_find(&printer->names, &expr->id, sizeof expr->id);
  if (expr->op == EXPR_CALL) printer->calls[expr->constant] = expr;
  if (name)
    text_add(text, "%s", name);
  else if (expr->op == EXPR_CONSTANT && expr->type == SCALAR_REAL)
    text_add(text, "%.*gf", decimal_digits(printer->pool->real), expr->number);
  else if (expr->op == EXPR_CONSTANT)
    text_add(text, "%" PRId64, expr->constant);
  else if (expr->op == EXPR_CALL && expr->constant < CALL_FIRST_ITERATION)
    text_add(text, "%s", fields[expr->constant]);
  else if (expr->op == EXPR_CALL)
    text_add(text, "iteration%d", (int)expr->constant - CALL_FIRST_ITERATION);
  else if (expr->op == EXPR_LANE || expr->op == EXPR_SETTING)
    text_add(text, "%s%" PRId64, expr_op_name(expr->op), expr->constant);
  else if (expr->op == EXPR_SUM)
    print_sum(printer, expr);
  else if (expr->op == EXPR_LOAD)
    print_load(printer, expr);
  else
    print_operation(printer, expr);
}

static void start_line(KernelPrinter *printer, const char *words) {
  text_add(&printer->text, "%*s%s", 2 * printer->indent, "", words);
}

static void name_repeats(KernelPrinter *printer, const Expr *const *roots, int count) {
  Arena *arena = printer->pool->arena;
  printer->names = (Table){.arena = arena};
  Table uses = {.arena = arena};
  ExprList order = expr_order(printer->pool, roots, count);
  for (int i = 0; i < order.count; i++) {
    for (int k = 0; k < order.items[i]->operand_count; k++) {
      void **first_user = table_place(&uses, &order.items[i]->operands[k]->id, sizeof(int));
      *first_user = *first_user ? printer : (void *)order.items[i];
    }
  }
  for (int i = 0; i < order.count; i++) {
    const Expr *expr = order.items[i];
    if (!expr->operand_count || expr->op == EXPR_SUM || expr->op == EXPR_LOAD ||
        table_find(&uses, &expr->id, sizeof expr->id) != printer)
      continue;
    char *name = arena_format(arena, "t%d", printer->name_count++);
    start_line(printer, name);
    text_add(&printer->text, " := ");
    print_expr(printer, expr);
    text_add(&printer->text, "\n");
    *table_place(&printer->names, &expr->id, sizeof expr->id) = name;
  }
}

static void print_line(KernelPrinter *printer, const char *words, const Expr *first,
                       const char *between, const Expr *second) {
  start_line(printer, words);
  print_expr(printer, first);
  text_add(&printer->text, "%s", between);
  if (second) print_expr(printer, second);
  text_add(&printer->text, "\n");
}

static void print_writes(KernelPrinter *printer, const WriteList *writes) {
  ExprList values = {0};
  for (int i = 0; i < writes->count; i++)
    PUSH(printer->pool->arena, values, writes->items[i].value);
  name_repeats(printer, values.items, values.count);
  for (int i = 0; i < writes->count; i++)
    print_line(printer, i ? "and " : "", writes->items[i].place, " = ", writes->items[i].value);
  printer->names = (Table){.arena = printer->pool->arena};
}

const char *kernel_text(const Kernel *kernel) {
  static const char *const roles[] = {"for ", "in order, for ", "over "};
  static const char *const reductions[] = {" = sum of ", " = max of ", " = max of ",
                                           " = argmax of "};
  KernelPrinter printer = {.pool = kernel->pool, .text.arena = kernel->pool->arena, .indent = 1};
  for (int i = 0; i < kernel->axes.count; i++) {
    const Axis *axis = &kernel->axes.items[i];
    print_line(&printer, roles[axis->role], axis->variable, " < ", axis->extent);
  }
  printer.indent++;
  if (kernel->sorting) {
    print_line(&printer, "sort by ", kernel->term, " into ", kernel->sorting->order);
  } else if (kernel->term) {
    name_repeats(&printer, &kernel->term, 1);
    print_line(&printer, "", kernel->reduced, reductions[kernel->reduction], kernel->term);
  }
  if (kernel->position) print_line(&printer, "counting ", kernel->position, "", NULL);
  print_writes(&printer, &kernel->writes);
  return text_string(&printer.text);
}

static void print_matrix(KernelPrinter *printer, const Statement *statement) {
  static const char *const NAMES[] = {
#define X(NAME, name, ...) name,
      MATRIX_OPS(X)
#undef X
  };
  MatrixStep step = statement->matrix;
  const char *words =
      arena_format(printer->pool->arena, "matrix %s %d %d %d, pitch %" PRId64 "%s", NAMES[step.op],
                   step.registers[0], step.registers[1], step.registers[2], step.pitch,
                   statement->begin ? ", at " : "\n");
  if (statement->begin)
    print_line(printer, words, statement->begin, "", NULL);
  else
    start_line(printer, words);
}

static void print_block(KernelPrinter *printer, const Block *block) {
  printer->indent++;
  for (int i = 0; i < block->count; i++) {
    const Statement *statement = block->items[i];
    switch (statement->kind) {
    case STATEMENT_ASSIGN: print_writes(printer, &statement->writes); break;
    case STATEMENT_LET:
      print_line(printer, "let ", statement->variable, " = ", statement->begin);
      break;
    case STATEMENT_FOR:
      print_line(printer,
                 arena_format(printer->pool->arena, "for %s in ", statement->variable->name),
                 statement->begin, " .. ", statement->end);
      break;
    case STATEMENT_FOR_BITS:
      name_repeats(printer, (const Expr *[]){statement->begin, statement->end}, 2);
      print_line(
          printer,
          arena_format(printer->pool->arena, "for %s in the bits of ", statement->variable->name),
          statement->begin, ", ", statement->end);
      printer->names = (Table){.arena = printer->pool->arena};
      break;
    case STATEMENT_IF: print_line(printer, "if ", statement->condition, "", NULL); break;
    case STATEMENT_PREFETCH: print_line(printer, "prefetch ", statement->begin, "", NULL); break;
    case STATEMENT_MATRIX: print_matrix(printer, statement); break;
    case STATEMENT_BARRIER: start_line(printer, "barrier\n"); break;
    case STATEMENT_CALL:
      print_line(printer, "warp product of ", statement->begin, " and ", statement->end);
      print_line(printer, "  added to ", statement->variable, "", NULL);
      break;
    }
    print_block(printer, &statement->body);
  }
  printer->indent--;
}

const char *routine_text(const Routine *routine) {
  KernelPrinter printer = {.pool = routine->pool, .text.arena = routine->pool->arena};
  print_block(&printer, &routine->body);
  // Emitters rely on these ranges, so routines that differ in them must print differently.
  for (int i = 0; i < COUNT_OF(printer.calls); i++) {
    const Expr *call = printer.calls[i];
    if (!call) continue;
    print_line(
        &printer, "  with ", call,
        arena_format(routine->pool->arena, " in [%" PRId64 ", %" PRId64 "]", call->min, call->max),
        NULL);
  }
  return text_string(&printer.text);
}
