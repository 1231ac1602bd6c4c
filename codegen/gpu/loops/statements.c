#include "codegen/gpu/loops/loops.h"
#include "codegen/kernel/index.h"

const Expr *block_let_below(Pool *pool, Block *block, const char *name, const Expr *value,
                            const Expr *limit) {
  if (limit->max <= 1) return expr_index(pool, 0);
  if (value->max < limit->max) return block_let(pool, block, name, value);
  Statement *let = block_add(pool, block, STATEMENT_LET);
  let->variable = expr_variable(pool, name, 0, limit->max - 1);
  let->begin = value;
  return let->variable;
}

Block *block_repeat(Pool *pool, Block *block, const char *name, const Expr *trip_count, int unroll,
                    const Expr **counter) {
  return block_unrolled_for(pool, block, name, expr_index(pool, 0), trip_count, unroll, counter);
}

Block *block_call(Pool *pool, Block *block, const char *function, const Expr *const *arguments) {
  Statement *call = block_add(pool, block, STATEMENT_CALL);
  call->function = function;
  for (; arguments && *arguments; arguments++) PUSH(pool->arena, call->arguments, *arguments);
  return &call->body;
}

void add_element_writes(const Kernel *kernel, Substitution *element, WriteList *writes) {
  for (int i = 0; i < kernel->writes.count; i++) {
    Write write = kernel->writes.items[i];
    PUSH(kernel->pool->arena, *writes,
         (Write){substitute(element, write.place), substitute(element, write.value)});
  }
}
