// Loads ahead of their use. A thread that uses each value before it loads the next waits for the
// memory in every iteration. So a loop takes its iterations in batches: first it starts all the
// loads of a batch, each into a register of its own, and then it does the rest.
#include "codegen/gpu/loops/loops.h"
#include "codegen/kernel/index.h"

enum { MOST_AHEAD = 32, MOST_EXPRESSIONS = 640 }; // in a batch; NVRTC's time grows with them
enum { MOST_EARLY = 16 };

typedef struct {
  Pool *pool;
  ExprList moving; // the loop's counter, and the variables that follow from it
  ExprList loads;
  int expressions;
  WriteList fetches;
  Substitution fetched;
} LoadBatch;

static bool moves(const LoadBatch *batch, const Expr *expr) {
  for (int i = 0; i < batch->moving.count; i++)
    if (expr_uses(batch->pool, expr, batch->moving.items[i])) return true;
  return false;
}

// Outside a loop, any load is worth it that does not depend on what is yet to be computed.
static bool is_wanted(const LoadBatch *batch, const Expr *load) {
  if (load->op != EXPR_LOAD || load->array->kind != ARRAY_ARGUMENT) return false;
  if (batch->moving.count) return moves(batch, load);
  ExprList all = expr_order(batch->pool, &load, 1);
  for (int i = 0; i < all.count; i++)
    if (all.items[i]->op == EXPR_REGISTER) return false;
  return true;
}

// A body is some definitions, and then one assignment or a condition around such a body.
static void find_loads(LoadBatch *batch, const Block *body) {
  Pool *pool = batch->pool;
  for (int i = 0; i < body->count; i++) {
    const Statement *statement = body->items[i];
    if (statement->kind == STATEMENT_LET && moves(batch, statement->begin))
      PUSH(pool->arena, batch->moving, statement->variable);
    ExprList values = {0};
    for (int k = 0; k < statement->writes.count; k++)
      PUSH(pool->arena, values, statement->writes.items[k].value);
    ExprList all = expr_order(pool, values.items, values.count);
    batch->expressions += all.count;
    for (const Expr **load = all.items; load < all.items + all.count; load++)
      if (is_wanted(batch, *load)) PUSH(pool->arena, batch->loads, *load);
    find_loads(batch, &statement->body);
  }
}

static void copy_body(LoadBatch *batch, const Block *body, Block *to, bool is_fetching) {
  Arena *arena = batch->pool->arena;
  for (int i = 0; i < body->count; i++) {
    const Statement *statement = body->items[i];
    Statement *copy = arena_copy(arena, statement, sizeof *copy);
    PUSH(arena, *to, copy);
    copy->body = (Block){0};
    copy_body(batch, &statement->body, &copy->body, is_fetching);
    if (statement->kind != STATEMENT_ASSIGN) continue;
    copy->writes = is_fetching ? batch->fetches : (WriteList){0};
    for (int k = 0; !is_fetching && k < statement->writes.count; k++) {
      Write write = statement->writes.items[k];
      PUSH(arena, copy->writes, (Write){write.place, substitute(&batch->fetched, write.value)});
    }
  }
}

static void give_registers(LoadBatch *batch, Routine *routine, const Expr *step, int64_t size) {
  Pool *pool = batch->pool;
  const KernelArray *arrays[2] = {0}; // of integers, and of reals
  for (int i = 0; i < batch->loads.count; i++) {
    const Expr *load = batch->loads.items[i];
    const KernelArray **array = &arrays[load->type == SCALAR_REAL];
    if (!*array)
      *array = routine_array(routine, ARRAY_PRIVATE, scalar_number_type(pool, load->type),
                             size * batch->loads.count);
    const Expr *place = expr_load(pool, *array, index_offset(pool, step, i * size), NULL);
    PUSH(pool->arena, batch->fetches, (Write){place, load});
    substitution_add(&batch->fetched, load, place);
  }
}

Substitution load_early(Routine *routine, Block *block, const Expr *condition, WriteList writes) {
  Pool *pool = routine->pool;
  LoadBatch batch = {pool, .fetched.pool = pool};
  Statement later = {STATEMENT_ASSIGN, .writes = writes}, *body = &later;
  find_loads(&batch, &(Block){.items = &body, .count = 1});
  if (batch.loads.count <= MOST_EARLY) give_registers(&batch, routine, expr_index(pool, 0), 1);
  if (batch.fetches.count) block_assign(pool, block_if(pool, block, condition), batch.fetches);
  return batch.fetched;
}

void load_ahead(Routine *routine, Block *block, const Expr *counter, int64_t usual, int registers) {
  Pool *pool = routine->pool;
  while (block->count && block->items[block->count - 1]->variable != counter)
    block = &block->items[block->count - 1]->body;
  if (!block->count || counter->op != EXPR_VARIABLE) return;
  const Statement *loop = block->items[block->count - 1];
  LoadBatch batch = {pool, .fetched.pool = pool};
  PUSH(pool->arena, batch.moving, counter);
  find_loads(&batch, &loop->body);
  if (!batch.loads.count) return;
  int64_t most = MOST_AHEAD;
  while (most > 1 && (most * batch.loads.count * number_size(pool->real) > 4L * registers ||
                      most * batch.expressions > MOST_EXPRESSIONS))
    most--;
  int64_t size = quotient_up(usual, quotient_up(usual, most));
  if (size == 1) return;

  block->count--;
  const Expr *count = index_add_multiple(pool, loop->end, -1, loop->begin), *number = NULL;
  const Expr *batches =
      count->max <= size ? expr_index(pool, 1) : index_quotient_up(pool, count, size);
  block = block_repeat(pool, block, "batch", batches, 1, &number);
  const Expr *step = NULL;
  Block *steps = block_repeat(pool, block, "step", expr_index(pool, size), 0, &step);
  Statement *rest = arena_copy(pool->arena, block->items[block->count - 1], sizeof *rest);
  PUSH(pool->arena, *block, rest);
  give_registers(&batch, routine, step, size);
  const Expr *done = index_add_multiple(pool, step, size, number);
  for (int i = 0; i < 2; i++) {
    Block *body =
        block_if(pool, i ? &rest->body : steps, expr_binary(pool, EXPR_LESS, done, count));
    Statement *let = block_add(pool, body, STATEMENT_LET);
    let->variable = counter;
    let->begin = index_add(pool, loop->begin, done);
    copy_body(&batch, &loop->body, body, i == 0);
  }
}
