// Arithmetic on bf16 numbers, which are the high halves of f32 numbers.
#pragma once

#include "codegen/kernel/kernel.h"

// A NARROW or a DOT in plain operations, with the bits that x86's own instructions give.
const Expr *expand_bf16(Pool *pool, const Expr *expr);

// If both factors of a matmul lie in pairs along a reduced axis, halves that axis. The term is then
// a product of two LOADs of NUMBER_BF16X2, which reduction_step adds by a DOT.
void pair_terms(Kernel *kernel);
