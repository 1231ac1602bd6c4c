// exp, log, tanh, sin and the like as plain arithmetic, which fills vectors and gives the same
// bits with any C library, which only rare arguments go to. Denormal numbers count as zero, as
// everywhere in a kernel.
#pragma once

#include "codegen/kernel/expr.h"

// A Substitution's rule.
const Expr *expand_math(Pool *pool, const Expr *expr);
