// The operands' way into shared memory. Each is gathered from wherever its index expression says,
// so a convolution's windows are never stored. The main loop has few instructions to spare, so a
// copy's address and guard are parted into what is fixed, and what moves with the K-tile.
#include "codegen/gpu/loops/tiled.h"

// A sum's terms, by whether they move with a leaf.
typedef struct {
  const Expr *fixed, *moving;
  int64_t constant;
} Parted;

static Parted part_by(Pool *pool, const Expr *index, const Expr *leaf) {
  Parted parted = {expr_index(pool, 0), expr_index(pool, 0), 0};
  bool is_sum = index->op == EXPR_SUM;
  if (is_sum || index->op == EXPR_CONSTANT) parted.constant = index->constant;
  for (int i = 0; i < (is_sum ? index->operand_count : index->op != EXPR_CONSTANT); i++) {
    const Expr *atom = is_sum ? index->operands[i] : index;
    const Expr **part = expr_uses(pool, atom, leaf) ? &parted.moving : &parted.fixed;
    *part = index_add_multiple(pool, *part, is_sum ? index->factors[i] : 1, atom);
  }
  return parted;
}

// ---- The layout ----

// A swizzle exchanges the units of a line so that the lines that a warp reads at once, and the two
// that it writes, lie on different banks. A unit is what the warp reads of each line.
static int swizzled_unit(const Tiled *tiled, int side) {
  const TiledSchedule *matrices = tiled->matrices;
  int bytes = number_size(matrices->staged);
  if (matrices->matrix) return CHUNK_BYTES / bytes;
  return matrices->operands[side].along_k ? VECTOR_WIDTH : BANKS_BYTES / bytes;
}

static const Expr *staged_at(const Tiled *tiled, int side, const Expr *stage, const Expr *line,
                             const Expr *column) {
  Pool *pool = tiled->pool;
  const OperandFeed *feed = &tiled->feeds[side];
  int length = feed->shape.length, banks = BANKS_BYTES / number_size(tiled->matrices->staged);
  int unit = swizzled_unit(tiled, side), span = length < banks ? length : banks;
  int half = span / unit / 2;
  if (half && feed->shape.pitch == length) {
    const Expr *row = index_quotient(pool, line, banks / span);
    const Expr *key = plus(tiled, index_remainder(pool, index_quotient(pool, row, 2), half), half,
                           index_remainder(pool, row, 2));
    const Expr *own = index_quotient(pool, index_remainder(pool, column, span), unit);
    column = index_sum(pool, 0, 3, (int64_t[]){span, unit, 1},
                       (const Expr *[]){index_quotient(pool, column, span),
                                        expr_binary(pool, EXPR_BIT_XOR, own, key),
                                        index_remainder(pool, column, unit)});
  }
  return array_at(
      tiled, tiled->stages, 1,
      plus(tiled, plus(tiled, column, feed->shape.pitch, line), tiled->stage_size, stage),
      feed->start);
}

const Expr *staged_element(const Tiled *tiled, int side, const Expr *stage, const Expr *element,
                           const Expr *term) {
  return tiled->matrices->operands[side].along_k ? staged_at(tiled, side, stage, element, term)
                                                 : staged_at(tiled, side, stage, term, element);
}

StagedPlace staged_place(const Tiled *tiled, int side, const Expr *stage, const Expr *element,
                         const Expr *term) {
  Pool *pool = tiled->pool;
  const Expr *place = staged_element(tiled, side, number(tiled, 0), element, term);
  Parted parted = part_by(pool, place->operands[0], tiled->routine->thread);
  return (StagedPlace){expr_load(pool, place->array, parted.moving, NULL),
                       index_scale(pool, stage, tiled->stage_size),
                       index_offset(pool, parted.fixed, parted.constant)};
}

// ---- Guards ----

// An operand's guard, in terms of two variables for its element and its term. It holds where the
// three conditions do, and the two masks have no bit in common.
typedef struct {
  const Expr *element, *term;
  const Expr *of_element, *of_term, *of_both;
  const Expr *masks[2]; // of the element, and of the term
  int bits;             // that they use; the first two are for the other conditions
} Guard;

static const Expr *shifted(Pool *pool, ExprOp shift, int64_t bits, const Expr *by) {
  return expr_binary(pool, shift, expr_i32(pool, bits), expr_cast(pool, by, SCALAR_I32));
}

// A bound on both, as for a window at the image's edge, is 0 <= near + far, where one of the two
// has few values. Each of those gets a bit. One mask names the value at hand, and the other all
// that would fail.
static bool add_bound(Pool *pool, Guard *guard, const Expr *slack) {
  Parted parted = part_by(pool, slack, guard->term);
  const Expr *parts[] = {index_offset(pool, parted.fixed, parted.constant), parted.moving};
  int side = parts[1]->max - parts[1]->min < parts[0]->max - parts[0]->min;
  const Expr *near = parts[side], *far = parts[!side];
  int64_t count = near->max - near->min + 1;
  if (guard->bits + count > 31) return false;
  const Expr *passing = expr_binary(
      pool, EXPR_MINIMUM,
      expr_binary(pool, EXPR_MAXIMUM, index_offset(pool, far, near->max + 1), expr_index(pool, 0)),
      expr_index(pool, count));
  const Expr *failing = shifted(pool, EXPR_SHIFT_RIGHT, (1L << count) - 1, passing);
  guard->masks[!side] =
      expr_binary(pool, EXPR_ADD, guard->masks[!side],
                  expr_binary(pool, EXPR_SHIFT_LEFT, failing, expr_i32(pool, guard->bits)));
  guard->masks[side] = expr_binary(
      pool, EXPR_ADD, guard->masks[side],
      shifted(pool, EXPR_SHIFT_LEFT, 1L << guard->bits, index_offset(pool, near, -near->min)));
  guard->bits += (int)count;
  return true;
}

static void sort_conditions(Pool *pool, Guard *guard, const Expr *condition) {
  if (condition->op == EXPR_AND) {
    for (int i = 0; i < 2; i++) sort_conditions(pool, guard, condition->operands[i]);
    return;
  }
  const Expr **kind = !expr_uses(pool, condition, guard->term)      ? &guard->of_element
                      : !expr_uses(pool, condition, guard->element) ? &guard->of_term
                                                                    : &guard->of_both;
  bool is_strict = condition->op == EXPR_LESS;
  if (kind != &guard->of_both || !(is_strict || condition->op == EXPR_LESS_EQUAL) ||
      condition->operands[0]->type != SCALAR_INDEX ||
      !add_bound(pool, guard,
                 index_sum(pool, -(int)is_strict, 2, (int64_t[]){-1, 1}, condition->operands)))
    *kind = expr_binary(pool, EXPR_AND, *kind, condition);
}

// ---- Copies ----

typedef struct {
  Tiled *tiled;
  int side;
  Block *body;
  Guard guard;
  const Expr *position;
  const Expr *k_tile; // Tiled.k_tile, or the last one in place of those past the end
  Table named;
} Feeder;

static const Expr *name_value(Pool *pool, Block *body, const Expr *value) {
  if (value->type == SCALAR_INDEX) return block_let(pool, body, "offset", value);
  const Expr *mask = expr_register(pool, "mask", value->type, 0);
  block_assign_one(pool, body, mask, value);
  return mask;
}

static const Expr *fixed_value(Feeder *feeder, const Expr *value) {
  void **place = table_place(&feeder->named, &value->id, sizeof value->id);
  if (!*place) *place = (void *)name_value(feeder->tiled->pool, feeder->body, value);
  return *place;
}

static const Expr *moving_value(Feeder *feeder, const Expr *value) {
  void **place = table_place(&feeder->named, &value->id, sizeof value->id);
  if (!*place) PUSH(feeder->tiled->pool->arena, feeder->tiled->feeds[feeder->side].moving, value);
  return *place = (void *)value;
}

// Each side has a bit that it sets if it is outside, and that the other always sets.
static const Expr *whole_mask(Pool *pool, const Expr *mask, int side, const Expr *is_inside) {
  return expr_binary(pool, EXPR_ADD, mask,
                     expr_select(pool, is_inside, expr_i32(pool, 1 + side), expr_i32(pool, 3)));
}

// Terms past the sum's end are zeros, and so are elements past the edge unless they repeat the
// last.
static const Expr *guard_of(Feeder *feeder, Substitution *at, const Expr *element,
                            const Expr *term) {
  const Tiled *tiled = feeder->tiled;
  Pool *pool = tiled->pool;
  const Guard *guard = &feeder->guard;
  const AxisGroup *groups = tiled->matrices->groups;
  const Expr *fixed = substitute(at, guard->of_element);
  if (!repeats_last(tiled->matrices, feeder->side))
    fixed = expr_binary(
        pool, EXPR_AND, fixed,
        expr_binary(pool, EXPR_LESS, element, group_vectors(pool, &groups[feeder->side], 1)));
  const Expr *terms = group_vectors(pool, &groups[MATMUL_K], 1);
  bool is_even = groups[MATMUL_K].fixed % tiled->matrices->k_tile == 0;
  const Expr *moving =
      expr_binary(pool, EXPR_AND, substitute(at, guard->of_term),
                  is_even ? expr_binary(pool, EXPR_LESS, tiled->k_tile, tiled->k_tiles)
                          : expr_binary(pool, EXPR_LESS, term, terms));
  const Expr *inside = expr_binary(pool, EXPR_AND, fixed, moving);
  if (guard->bits > 2) {
    fixed = fixed_value(feeder, whole_mask(pool, substitute(at, guard->masks[0]), 0, fixed));
    moving = moving_value(feeder, whole_mask(pool, substitute(at, guard->masks[1]), 1, moving));
    inside = expr_binary(pool, EXPR_EQUAL, expr_binary(pool, EXPR_BIT_AND, fixed, moving),
                         expr_i32(pool, 0));
  }
  return expr_binary(pool, EXPR_AND, inside, substitute(at, guard->of_both));
}

static void add_copy(Feeder *feeder, const Expr *line, const Expr *column) {
  Tiled *tiled = feeder->tiled;
  Pool *pool = tiled->pool;
  const TiledSchedule *matrices = tiled->matrices;
  int side = feeder->side;
  bool along_k = matrices->operands[side].along_k;
  const Expr *element =
      plus(tiled, along_k ? line : column, tile_size(&matrices->tile, side), tiled->tiles[side]);
  const Expr *term = along_k ? column : line;
  if (repeats_last(matrices, side))
    element = fixed_value(
        feeder,
        expr_binary(pool, EXPR_MINIMUM, element,
                    index_offset(pool, group_vectors(pool, &matrices->groups[side], 1), -1)));
  Substitution at = {.pool = pool};
  substitution_add(&at, feeder->guard.element, element);
  substitution_add(&at, feeder->guard.term, plus(tiled, term, matrices->k_tile, feeder->k_tile));
  Parted position = part_by(pool, substitute(&at, feeder->position), tiled->k_tile);
  int width = matrices->operands[side].width;
  INVARIANT(position.constant % width == 0);
  if (!matrices->operands[side].is_linear) { // each page has a start of its own anyway
    int64_t page = COPY_PAGE_BYTES / number_size(matrices->staged);
    page = (position.constant + page / 2) & -page;
    position = (Parted){index_offset(pool, position.fixed, page), position.moving,
                        position.constant - page};
  }
  PUSH(pool->arena, tiled->feeds[side].copies,
       (Copy){line, column, fixed_value(feeder, index_quotient(pool, position.fixed, width)),
              moving_value(feeder, index_quotient(pool, position.moving, width)),
              guard_of(feeder, &at, element, plus(tiled, term, matrices->k_tile, tiled->k_tile)),
              position.constant});
}

// The operand in terms of one element and one term. A convolution's neighbouring pixels then prove
// to lie a constant apart, whatever lines of the image they are in.
static Feeder feeder_for(Tiled *tiled, int side, Block *body) {
  Pool *pool = tiled->pool;
  const TiledSchedule *matrices = tiled->matrices;
  const Expr *load = matrices->operands[side].load, *always = expr_bool(pool, true);
  Feeder feeder = {tiled, side, body, .k_tile = tiled->k_tile, .named.arena = pool->arena};
  if (!expr_is(load->operands[1], true) && tiled->k_tiles->op == EXPR_CONSTANT)
    feeder.k_tile =
        expr_binary(pool, EXPR_MINIMUM, tiled->k_tile, index_offset(pool, tiled->k_tiles, -1));
  int64_t elements = (tiled->tiles[side]->max + 1) * tile_size(&matrices->tile, side);
  Guard *guard = &feeder.guard;
  *guard = (Guard){expr_variable(pool, "element", 0, elements - 1),
                   expr_variable(pool, "term", 0, (feeder.k_tile->max + 1) * matrices->k_tile - 1),
                   always,
                   always,
                   always,
                   {expr_i32(pool, 0), expr_i32(pool, 0)},
                   .bits = 2};
  Substitution at = operand_at(pool, matrices, side, tiled->matmul, guard->element, guard->term);
  feeder.position = substitute(&at, load->operands[0]);
  sort_conditions(pool, guard, substitute(&at, load->operands[1]));
  return feeder;
}

void prepare_feeds(Tiled *tiled, Block *body) {
  Pool *pool = tiled->pool;
  const Expr *thread = tiled->routine->thread;
  for (int side = 0; side < 2; side++) {
    const TiledOperand *operand = &tiled->matrices->operands[side];
    OperandFeed *feed = &tiled->feeds[side];
    TileCopy shape = feed->shape = tile_copy(tiled->matrices, side);
    feed->start = tiled->stage_size;
    tiled->stage_size += (int64_t)shape.lines * shape.pitch;
    Feeder feeder = feeder_for(tiled, side, body);
    // Each warp takes a run of lines, so that a thread's copies lie close and can share an address.
    int at_once = shape.across < WARP_THREADS ? WARP_THREADS / shape.across : 1;
    const Expr *line = index_quotient(pool, thread, shape.across);
    const Expr *near = index_remainder(pool, line, at_once);
    if (shape.pitch > shape.length &&
        at_once >= 4) // neighbours write two lines apart, on other banks
      near = plus(tiled, index_quotient(pool, near, at_once / 2), 2,
                  index_remainder(pool, near, at_once / 2));
    line = plus(tiled, near, (int64_t)at_once * shape.line_passes,
                index_quotient(pool, line, at_once));
    const Expr *column =
        index_scale(pool, index_remainder(pool, thread, shape.across), operand->width);
    for (int64_t i = 0; i < shape.line_passes; i++)
      for (int64_t k = 0; k < shape.column_passes; k++)
        add_copy(&feeder, index_offset(pool, line, i * at_once),
                 index_offset(pool, column, k * shape.across * operand->width));
    if (!operand->is_async)
      feed->fetched = routine_array(tiled->routine, ARRAY_PRIVATE, pool->real,
                                    (int64_t)feed->copies.count * operand->width);
  }
}

// A small tile may have fewer lines than the threads could copy.
static const Expr *has_line(const Tiled *tiled, const OperandFeed *feed, const Copy *copy) {
  return expr_binary(tiled->pool, EXPR_LESS, copy->line, number(tiled, feed->shape.lines));
}

static void fetch_operand(const Tiled *tiled, int side, Block *body, const Expr *k_tile,
                          const Expr *stage) {
  Pool *pool = tiled->pool;
  const TiledOperand *operand = &tiled->matrices->operands[side];
  const OperandFeed *feed = &tiled->feeds[side];
  Substitution now = {.pool = pool};
  substitution_add(&now, tiled->k_tile, k_tile);
  for (int i = 0; i < feed->moving.count; i++) {
    const Expr *value = feed->moving.items[i];
    substitution_add(&now, value, name_value(pool, body, substitute(&now, value)));
  }
  const char *function = arena_format(pool->arena, "copy_async<%d, %s>",
                                      operand->width * number_size(tiled->matrices->staged),
                                      operand->is_reread ? "true" : "false");
  for (int i = 0; i < feed->copies.count; i++) {
    const Copy *copy = &feed->copies.items[i];
    const Expr *moving = substitute(&now, copy->moving), *guard = substitute(&now, copy->guard);
    if (operand->is_async) {
      StagedPlace to =
          staged_place(tiled, side, stage, operand->along_k ? copy->line : copy->column,
                       operand->along_k ? copy->column : copy->line);
      block_call(pool, block_if(pool, body, has_line(tiled, feed, copy)), function,
                 ARGUMENTS(to.own, to.stage, to.constant,
                           array_at(tiled, operand->load->array, operand->width, copy->fixed, 0),
                           moving, number(tiled, copy->constant), guard));
      continue;
    }
    guard = expr_binary(pool, EXPR_AND, guard, has_line(tiled, feed, copy));
    const Expr *first = index_scale(pool, index_add(pool, copy->fixed, moving), operand->width);
    WriteList writes = {0};
    for (int lane = 0; lane < operand->width; lane++)
      PUSH(pool->arena, writes,
           (Write){array_at(tiled, feed->fetched, operand->width, number(tiled, i), lane),
                   expr_load(pool, operand->load->array,
                             index_offset(pool, first, copy->constant + lane), guard)});
    block_assign(pool, body, writes);
  }
}

static bool has_async_copies(const Tiled *tiled) {
  return !tiled->feeds[MATMUL_M].fetched || !tiled->feeds[MATMUL_N].fetched;
}

void begin_fetch(const Tiled *tiled, Block *body, const Expr *k_tile, const Expr *stage) {
  k_tile = block_let(tiled->pool, body, "k_tile", k_tile);
  for (int side = 0; side < 2; side++) fetch_operand(tiled, side, body, k_tile, stage);
  if (has_async_copies(tiled)) block_call(tiled->pool, body, "commit_copies", NULL);
}

void end_fetch(const Tiled *tiled, Block *body, const Expr *stage) {
  Pool *pool = tiled->pool;
  for (int side = 0; side < 2; side++) {
    const OperandFeed *feed = &tiled->feeds[side];
    int width = tiled->matrices->operands[side].width;
    for (int i = 0; feed->fetched && i < feed->copies.count; i++) {
      const Copy *copy = &feed->copies.items[i];
      WriteList writes = {0};
      for (int lane = 0; lane < width; lane++)
        PUSH(pool->arena, writes,
             (Write){
                 staged_at(tiled, side, stage, copy->line, index_offset(pool, copy->column, lane)),
                 array_at(tiled, feed->fetched, width, number(tiled, i), lane)});
      block_assign(pool, block_if(pool, body, has_line(tiled, feed, copy)), writes);
    }
  }
}

void wait_for_fetches(const Tiled *tiled, Block *body, int pending) {
  Pool *pool = tiled->pool;
  if (has_async_copies(tiled))
    block_call(pool, body, arena_format(pool->arena, "wait_for_copies<%d>", pending), NULL);
  block_add(pool, body, STATEMENT_BARRIER);
}
