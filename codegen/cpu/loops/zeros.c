// Zero skipping. A tile first marks the terms in which some row of the sparse operand is not zero,
// one bit each, and then sums only those. Without zeros, the marking costs about a tenth.
#include "codegen/cpu/loops/loops.h"
#include "codegen/kernel/index.h"

enum { WORD_BITS = 32 };
_Static_assert(sizeof(double[2 * WORD_BITS]) <= TFCC_SLACK_BYTES, "marking reads past the end");

typedef struct {
  const Schedule *schedule;
  Pool *pool;
  const Expr *load, *lane;
  TileSpan rows; // of the tile
} Marker;

static const Expr *bits_at(const Marker *marker, const Expr *row, const Expr *term) {
  Substitution element = {.pool = marker->pool};
  substitution_add(&element, axis_at(marker->schedule, 0)->variable, row);
  substitution_add(&element, axis_at(marker->schedule, 2)->variable, term);
  return expr_unary(marker->pool, EXPR_BITCAST, substitute(&element, marker->load));
}

static const Expr *mark(Pool *pool, const Expr *marks, const Expr *bits, const Expr *bit) {
  const Expr *is_zero = expr_binary(pool, EXPR_EQUAL, bits, expr_number(pool, bits->type, 0));
  return expr_binary(pool, EXPR_BIT_OR, marks, expr_select(pool, is_zero, expr_i32(pool, 0), bit));
}

static const Expr *join_lanes(const Marker *marker, const Expr *marks) {
  for (int half = marker->lane->lanes / 2; half; half /= 2)
    marks =
        expr_binary(marker->pool, EXPR_BIT_OR, marks, expr_butterfly(marker->pool, marks, half));
  return expr_unary(marker->pool, EXPR_FIRST_LANE, marks);
}

// Vectors run along the terms. Those past the end are read, within the slack, but never marked.
static const Expr *mark_along_terms(const Marker *marker, const Expr *first) {
  Pool *pool = marker->pool;
  const Expr *marks = expr_i32(pool, 0);
  const Expr *extent = axis_at(marker->schedule, 2)->extent;
  for (int at = 0; at < WORD_BITS; at += marker->lane->lanes) {
    const Expr *place = index_offset(pool, marker->lane, at);
    const Expr *term = index_add(pool, first, place);
    const Expr *bits = bits_at(marker, marker->rows.start, term);
    for (int64_t row = 1; row < marker->rows.elements; row++)
      bits = expr_binary(pool, EXPR_BIT_OR, bits,
                         bits_at(marker, index_offset(pool, marker->rows.start, row), term));
    marks = mark(
        pool, marks, bits,
        expr_binary(pool, EXPR_SHIFT_LEFT, expr_i32(pool, 1), expr_cast(pool, place, SCALAR_I32)));
  }
  const Expr *left = index_add_multiple(pool, extent, -1, first);
  const Expr *past_end =
      expr_binary(pool, EXPR_SHIFT_LEFT, expr_i32(pool, -1), expr_cast(pool, left, SCALAR_I32));
  const Expr *within = expr_select(
      pool, expr_binary(pool, EXPR_LESS, left, expr_index(pool, WORD_BITS)),
      expr_binary(pool, EXPR_BIT_XOR, past_end, expr_i32(pool, -1)), expr_i32(pool, -1));
  return expr_select(pool, expr_binary(pool, EXPR_LESS, expr_index(pool, 0), left),
                     expr_binary(pool, EXPR_BIT_AND, join_lanes(marker, marks), within),
                     expr_i32(pool, 0));
}

// Vectors run along the tile's rows.
static const Expr *mark_along_rows(const Marker *marker, Block *block, const Expr *first) {
  Pool *pool = marker->pool;
  const Expr *marks = expr_register(pool, "marks", SCALAR_I32, marker->lane->lanes);
  const Expr *bit = expr_register(pool, "bit", SCALAR_I32, marker->lane->lanes);
  const Expr *is_row =
      expr_binary(pool, EXPR_LESS, marker->lane, expr_index(pool, marker->rows.elements));
  block_assign_one(pool, block, marks, expr_i32(pool, 0));
  block_assign_one(pool, block, bit, expr_cast(pool, is_row, SCALAR_I32));
  const Expr *end = expr_binary(pool, EXPR_MINIMUM, index_offset(pool, first, WORD_BITS),
                                axis_at(marker->schedule, 2)->extent);
  const Expr *term = NULL;
  Block *body = block_for(pool, block, "k", first, end, &term);
  block_assign_one(pool, body, marks,
                   mark(pool, marks,
                        bits_at(marker, index_add(pool, marker->rows.start, marker->lane), term),
                        bit));
  block_assign_one(pool, body, bit, expr_binary(pool, EXPR_ADD, bit, bit));
  return join_lanes(marker, marks);
}

Block *loop_over_nonzero_terms(const Schedule *schedule, const LongSum *sum, Block *block,
                               TileSpan rows, const Expr **term) {
  Pool *pool = schedule->kernel->pool;
  Marker marker = {schedule, pool, schedule->kernel->term->operands[1 - schedule->panel],
                   expr_lane(pool, target_lanes(schedule->target)), rows};
  // Each loop over marks ends in a mispredicted branch, so one loop takes two words of them.
  bool along_terms = is_contiguous_along(schedule, marker.load, 2);
  int64_t terms = along_terms ? 2 * WORD_BITS : WORD_BITS;
  const Expr *word = NULL;
  block = long_sum_for(sum, block, index_quotient_up(pool, axis_at(schedule, 2)->extent, terms),
                       terms, 0, &word);
  const Expr *first = index_scale(pool, word, terms);
  const Expr *low =
      along_terms ? mark_along_terms(&marker, first) : mark_along_rows(&marker, block, first);
  Statement *loop = block_add(pool, block, STATEMENT_FOR_BITS);
  loop->variable = expr_variable(pool, "bit", 0, terms - 1);
  loop->begin = low;
  loop->end = along_terms ? mark_along_terms(&marker, index_offset(pool, first, WORD_BITS))
                          : expr_i32(pool, 0);
  *term = index_add(pool, first, loop->variable);
  return &loop->body;
}
