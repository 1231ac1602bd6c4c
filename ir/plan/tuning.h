// What a kind of processor wants from a plan. A zero turns a feature off.
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
  int lanes;           // floats in a vector; operands are copied so that vectors of them are whole
  int panel;           // columns in a panel of weights
  bool spread_strides; // pad strides that would crowd a few cache sets
  bool winograd;       // 3 x 3 windows through Winograd's transforms, where that is less work
  bool skip_zeros;     // products with an input pass over its zeros
  bool fuse_totals;    // a large product that is only summed is never stored
  bool register_tiles; // a product sums many elements at a time
  bool sums_in_passes; // and takes a very long sum a part at a time
  bool row_bands;      // and a very large batch a band of rows at a time
  bool prefetch;       // and fetches ahead
  bool bare_matmuls;   // no work is fused into a product, so that a library can do it

  int64_t
      microbatch_bytes; // a few examples at a time go through many kernels, within this much cache
  double microbatch_flops; // if not 0, kernels with more work for each example stay out of
                           // micro-batches
  int most_partials; // a micro-batch's sums over the batch go to at most this many partial sums
  bool replicate_short_steps; // each thread runs them for itself

  bool direct_matmuls;  // a GPU's small products skip shared memory, and so some barriers
  bool split_sums;      // several of its blocks share a long sum that has few results
  bool joined_launches; // its small kernels share launches

  int64_t private_bytes; // buffers up to this size, for each row, never share memory
  bool across_ranks;     // sums over the batch are followed by an all-reduce
} Tuning;
