// How a kernel runs: loops and assignments. Schedules write these, and emitters only translate.
#pragma once

#include "codegen/kernel/kernel.h"

typedef enum {
  STATEMENT_ASSIGN,   // computes all values and positions, then stores them
  STATEMENT_LET,      // gives `variable` the value `begin` for the rest of the block
  STATEMENT_FOR,      // `variable` from `begin` while it is below `end`, by 1
  STATEMENT_FOR_BITS, // `variable` at each set bit of the i32s `begin` (from 0) and `end` (from 32)
  STATEMENT_IF,
  STATEMENT_PREFETCH, // of the LOAD `begin`, which may lie outside its array
  STATEMENT_BARRIER,  // among a GPU block's threads
  // Of a GPU's `function`, which gets the addresses of those `arguments` that are LOADs. If there
  // is a body, it runs where the function returns true.
  STATEMENT_CALL,
  STATEMENT_MATRIX, // `matrix`, on a CPU's matrix unit; its memory starts at the LOAD `begin`
} StatementKind;

// X(NAME, name, LLVM's intrinsic, the registers that it names)
#define MATRIX_OPS(X)                                                                              \
  X(CONFIGURE, "configure", "llvm.x86.ldtilecfg", 0)                                               \
  X(CLEAR, "clear", "llvm.x86.tilezero", 1)                                                        \
  X(LOAD, "load", "llvm.x86.tileloadd64", 1)                                                       \
  X(MULTIPLY, "multiply", "llvm.x86.tdpbf16ps",                                                    \
    3) /* adds the product of the last two to the first */                                         \
  X(STORE, "store", "llvm.x86.tilestored64", 1)                                                    \
  X(RELEASE, "release", "llvm.x86.tilerelease", 0)

typedef enum {
#define X(NAME, ...) MATRIX_##NAME,
  MATRIX_OPS(X)
#undef X
} MatrixOp;

typedef struct {
  MatrixOp op;
  int registers[3];
  int64_t pitch; // in bytes, from row to row in memory
} MatrixStep;

typedef struct Statement Statement;
typedef LIST(Statement *) Block;

struct Statement {
  StatementKind kind;
  WriteList writes;
  const Expr *variable, *begin, *end;
  const Expr *condition;
  MatrixStep matrix;
  const char *function;
  ExprList arguments;
  int unroll; // on a GPU, how many iterations of a FOR are laid out in a row, or 0 for all
  Block body;
};

typedef struct {
  Pool *pool;
  int lanes;                  // in a CPU's vector
  const Expr *block, *thread; // a GPU's
  int argument_count;
  LIST(const KernelArray *) arrays; // those that are no arguments
  Block body;
} Routine;

const KernelArray *routine_array(Routine *routine, KernelArrayKind kind, NumberType type,
                                 int64_t size);

void block_assign(Pool *pool, Block *block, WriteList writes);
void block_assign_one(Pool *pool, Block *block, const Expr *place, const Expr *value);
// Names an index, so that it is computed once, here.
const Expr *block_let(Pool *pool, Block *block, const char *name, const Expr *value);
// Returns the loop's body and sets its counter. A loop of exactly one iteration leaves no
// statement.
Block *block_for(Pool *pool, Block *block, const char *name, const Expr *begin, const Expr *end,
                 const Expr **counter);
// The same, with Statement.unroll.
Block *block_unrolled_for(Pool *pool, Block *block, const char *name, const Expr *begin,
                          const Expr *end, int unroll, const Expr **counter);
Block *block_if(Pool *pool, Block *block, const Expr *condition);
Statement *block_add(Pool *pool, Block *block, StatementKind kind);
