// The instructions that a warp's threads do together. scripts/checks/machine_code.py holds the
// layouts against those of NVIDIA's CuTe.
#include "tests/stand_in/stand_in.h"

#include <string.h>

// Where value i of a lane lies in a fragment, as row + rows * column. The rows are 16 of M in a and
// in the sum, and 8 of N in b; the columns are K, or N in the sum.
int stand_in_fragment(WarpOp op, char matrix, int lane, int i) {
  int group = lane / 4, member = lane % 4;
  if (matrix == 'c') return group + i / 2 * 8 + 16 * (2 * member + i % 2);
  int packed = op == MMA_BF16 ? 2 : 1, word = i / packed;
  int k = (member + 4 * (matrix == 'a' ? word / 2 : word)) * packed + i % packed;
  return matrix == 'a' ? group + word % 2 * 8 + 16 * k : group + 8 * k;
}

// Where 16-bit value i of a lane comes from, as 8 * the lane that names its line + its place there.
int stand_in_matrix_load(WarpOp op, int lane, int i) {
  int along = 2 * (lane % 4) + i % 2, across = lane / 4;
  return 64 * (i / 2) + (op == LDMATRIX ? 8 * across + along : 8 * along + across);
}

// Tensor cores ignore the low 13 bits of a TF32 operand.
static float factor_at(WarpOp op, const void *registers, int i) {
  uint32_t bits = 0;
  if (op == MMA_BF16) {
    bits = (uint32_t)((const uint16_t *)registers)[i] << 16;
  } else {
    memcpy(&bits, (const float *)registers + i, sizeof bits);
    bits &= ~0x1FFFU;
  }
  float factor = 0;
  memcpy(&factor, &bits, sizeof factor);
  return factor;
}

static void multiply(WarpOp op, const WarpCall *calls) {
  float a[16 * 16], b[8 * 16];
  int depth = op == MMA_BF16 ? 16 : 8;
  for (int lane = 0; lane < WARP; lane++) {
    for (int i = 0; i < depth / 2; i++)
      a[stand_in_fragment(op, 'a', lane, i)] = factor_at(op, calls[lane].a, i);
    for (int i = 0; i < depth / 4; i++)
      b[stand_in_fragment(op, 'b', lane, i)] = factor_at(op, calls[lane].b, i);
  }
  for (int lane = 0; lane < WARP; lane++) {
    float *sum = calls[lane].result;
    for (int i = 0; i < 4; i++) {
      int place = stand_in_fragment(op, 'c', lane, i);
      for (int k = 0; k < depth; k++) sum[i] += a[place % 16 + 16 * k] * b[place / 16 + 8 * k];
    }
  }
}

void run_in_warp(const WarpCall *calls) {
  WarpOp op = calls->op;
  if (op == MMA_TF32 || op == MMA_BF16) {
    multiply(op, calls);
    return;
  }
  unsigned votes = 0;
  for (int lane = 0; op == BALLOT && lane < WARP; lane++)
    votes |= (unsigned)(*(const int *)calls[lane].a != 0) << lane;
  for (int lane = 0; lane < WARP; lane++) {
    const WarpCall *call = &calls[lane];
    if (op == BALLOT) *(unsigned *)call->result = votes;
    if (op == SHUFFLE)
      *(double *)call->result = *(const double *)calls[*(const int *)call->b % WARP].a;
    for (int i = 0; (op == LDMATRIX || op == LDMATRIX_TRANSPOSED) && i < 8; i++) {
      int from = stand_in_matrix_load(op, lane, i);
      ((uint16_t *)call->result)[i] = ((const uint16_t *)calls[from / 8].a)[from % 8];
    }
  }
}
