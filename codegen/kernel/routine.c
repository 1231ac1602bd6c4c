#include "codegen/kernel/routine.h"

#include "codegen/kernel/index.h"

const KernelArray *routine_array(Routine *routine, KernelArrayKind kind, NumberType type,
                                 int64_t size) {
  KernelArray *array = NEW(routine->pool->arena, KernelArray);
  *array = (KernelArray){
      .kind = kind, .index = routine->arrays.count, .type = type, .size = size, .written = true};
  PUSH(routine->pool->arena, routine->arrays, array);
  return array;
}

Statement *block_add(Pool *pool, Block *block, StatementKind kind) {
  Statement *statement = NEW(pool->arena, Statement);
  statement->kind = kind;
  PUSH(pool->arena, *block, statement);
  return statement;
}

void block_assign(Pool *pool, Block *block, WriteList writes) {
  if (writes.count) block_add(pool, block, STATEMENT_ASSIGN)->writes = writes;
}

void block_assign_one(Pool *pool, Block *block, const Expr *place, const Expr *value) {
  WriteList writes = {0};
  PUSH(pool->arena, writes, (Write){place, value});
  block_assign(pool, block, writes);
}

const Expr *block_let(Pool *pool, Block *block, const char *name, const Expr *value) {
  if (value->op == EXPR_CONSTANT || value->op == EXPR_VARIABLE) return value;
  Statement *let = block_add(pool, block, STATEMENT_LET);
  let->variable = expr_variable(pool, name, value->min, value->max);
  let->begin = value;
  return let->variable;
}

Block *block_for(Pool *pool, Block *block, const char *name, const Expr *begin, const Expr *end,
                 const Expr **counter) {
  return block_unrolled_for(pool, block, name, begin, end, 0, counter);
}

Block *block_unrolled_for(Pool *pool, Block *block, const char *name, const Expr *begin,
                          const Expr *end, int unroll, const Expr **counter) {
  const Expr *trip_count = index_add_multiple(pool, end, -1, begin);
  if (expr_is(trip_count, 1) || trip_count->max <= 0) {
    *counter = begin;
    return trip_count->max <= 0 ? NEW(pool->arena, Block) : block;
  }
  Statement *loop = block_add(pool, block, STATEMENT_FOR);
  *counter = loop->variable = expr_variable(pool, name, begin->min, end->max - 1);
  loop->begin = begin;
  loop->end = end;
  loop->unroll = unroll;
  return &loop->body;
}

Block *block_if(Pool *pool, Block *block, const Expr *condition) {
  if (condition->op == EXPR_CONSTANT) return condition->constant ? block : NEW(pool->arena, Block);
  Statement *branch = block_add(pool, block, STATEMENT_IF);
  branch->condition = condition;
  return &branch->body;
}
