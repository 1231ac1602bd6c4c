// A tile's sums on a matrix unit. Registers 0 to 3 hold the sums, two more hold rows of the M
// operand, and the last two hold the panel. The unit loads only whole rows of neighbouring terms,
// so any other piece of an operand is first staged in a small array.
#include "codegen/cpu/loops/loops.h"
#include "codegen/kernel/index.h"

enum { FIRST_OF_BLOCK = 4, FIRST_OF_PANEL = 6 };

typedef struct {
  const Schedule *schedule;
  const Kernel *kernel;
  Routine *routine;
  const TileSpan *spans;
  int64_t rows;        // of a register
  int heights, widths; // registers along M and N
  const Expr **at;     // by axis
} MatrixWriter;

static void add_matrix(Pool *pool, Block *block, MatrixStep step, const Expr *first) {
  Statement *statement = block_add(pool, block, STATEMENT_MATRIX);
  statement->matrix = step;
  statement->begin = first;
}

// AMX's layout: a palette in byte 0, each register's bytes in a row from byte 16, and its rows from
// byte 48.
void configure_matrix_unit(Routine *routine, int64_t rows, int64_t depth) {
  Pool *pool = routine->pool;
  int64_t word = number_size(NUMBER_BF16X2);
  int64_t vector = word * routine->lanes * 0x10001, terms = word * depth * 0x10001;
  const int64_t words[16] = {[0] = 1,
                             [4] = vector,
                             vector,
                             terms,
                             vector,
                             [12] = rows * 0x01010101,
                             rows * 0x0101 + depth * 0x01010000};
  const KernelArray *array = routine_array(routine, ARRAY_PRIVATE, NUMBER_I32, COUNT_OF(words));
  for (int i = 0; i < COUNT_OF(words); i++)
    block_assign_one(pool, &routine->body, expr_load(pool, array, expr_index(pool, i), NULL),
                     expr_i32(pool, words[i]));
  add_matrix(pool, &routine->body, (MatrixStep){.op = MATRIX_CONFIGURE},
             expr_load(pool, array, expr_index(pool, 0), NULL));
}

void release_matrix_unit(Routine *routine) {
  add_matrix(routine->pool, &routine->body, (MatrixStep){.op = MATRIX_RELEASE}, NULL);
}

double write_matrix_peak(Routine *routine, Block *body) {
  for (int i = 0; i < FIRST_OF_BLOCK; i++)
    add_matrix(routine->pool, body,
               (MatrixStep){MATRIX_MULTIPLY,
                            .registers = {i, FIRST_OF_BLOCK + i / 2, FIRST_OF_PANEL + i % 2}},
               NULL);
  return FIRST_OF_BLOCK * 4.0 * routine->lanes * routine->lanes * routine->lanes;
}

// A second register ends with the tile, so it may overlap the first.
static int64_t first_row(const MatrixWriter *writer, int height) {
  return height * (writer->spans[writer->schedule->lead_axis].elements - writer->rows);
}

// The operand's position so far from the tile's first element and term.
static const Expr *position_at(const MatrixWriter *writer, const Expr *operand, const Expr *m,
                               const Expr *n, const Expr *k) {
  const Schedule *schedule = writer->schedule;
  Pool *pool = writer->kernel->pool;
  Substitution place = {.pool = pool};
  for (int a = 0; a < writer->kernel->axes.count; a++) {
    const Expr *further = a == schedule->lead_axis     ? m
                          : a == schedule->vector_axis ? n
                          : a == schedule->matrix.axis ? k
                                                       : NULL;
    substitution_add(&place, writer->kernel->axes.items[a].variable,
                     further ? index_add(pool, writer->at[a], further) : writer->at[a]);
  }
  return substitute(&place, operand->operands[0]);
}

static int64_t stride_along(const MatrixWriter *writer, const Expr *operand, int axis) {
  int64_t stride = 0;
  index_stride(writer->kernel->pool, operand->operands[0],
               writer->kernel->axes.items[axis].variable, &stride);
  return stride;
}

static const Expr *vector_in(const MatrixWriter *writer, const KernelArray *staged,
                             const Expr *row) {
  Pool *pool = writer->kernel->pool;
  int lanes = writer->routine->lanes;
  return expr_load(pool, staged, index_add_multiple(pool, expr_lane(pool, lanes), lanes, row),
                   NULL);
}

static void load_register(const MatrixWriter *writer, Block *block, int number,
                          const KernelArray *array, const Expr *position, int64_t stride) {
  Pool *pool = writer->kernel->pool;
  add_matrix(pool, block, (MatrixStep){MATRIX_LOAD, {number}, stride * number_size(array->type)},
             expr_load(pool, array, position, NULL));
}

static const KernelArray *staging_array(const MatrixWriter *writer) {
  int64_t lanes = writer->routine->lanes;
  return routine_array(writer->routine, ARRAY_PRIVATE, writer->kernel->pool->real, lanes * lanes);
}

// Unless `terms` is NULL, only so many of the register's terms exist, and zeros stand for the rest.
static void load_block(const MatrixWriter *writer, Block *block, int height, const Expr *terms) {
  const Schedule *schedule = writer->schedule;
  Pool *pool = writer->kernel->pool;
  const Expr *operand = writer->kernel->term->operands[1 - schedule->panel];
  const Expr *zero = expr_index(pool, 0), *first = expr_index(pool, first_row(writer, height));
  int64_t depth = schedule->matrix.depth, lanes = writer->routine->lanes;
  int64_t along_m = stride_along(writer, operand, schedule->lead_axis);
  if (!terms && stride_along(writer, operand, schedule->matrix.axis) == 1) {
    load_register(writer, block, FIRST_OF_BLOCK + height, operand->array,
                  position_at(writer, operand, first, NULL, NULL), along_m);
    return;
  }
  const KernelArray *staged = staging_array(writer);
  const Expr *lane = expr_lane(pool, (int)lanes);
  if (along_m == 1) {
    const Expr **vectors = NEW_ARRAY(pool->arena, const Expr *, lanes);
    for (int64_t k = 0; k < lanes; k++) {
      const Expr *term = expr_index(pool, k);
      vectors[k] =
          k >= depth
              ? vectors[0]
              : expr_load(pool, operand->array,
                          position_at(writer, operand, index_add(pool, first, lane), NULL, term),
                          terms ? expr_binary(pool, EXPR_LESS, term, terms) : NULL);
    }
    vectors = transpose_square(pool, vectors, (int)lanes);
    WriteList writes = {0};
    for (int64_t row = 0; row < writer->rows; row++)
      PUSH(pool->arena, writes,
           (Write){vector_in(writer, staged, expr_index(pool, row)), vectors[row]});
    block_assign(pool, block, writes);
  } else {
    const Expr *row = NULL;
    Block *body = block_for(pool, block, "row", zero, expr_index(pool, writer->rows), &row);
    block_assign_one(
        pool, body, vector_in(writer, staged, row),
        expr_load(pool, operand->array,
                  position_at(writer, operand, index_add(pool, first, row), NULL, lane),
                  expr_binary(pool, EXPR_LESS, lane, terms ? terms : expr_index(pool, depth))));
  }
  load_register(writer, block, FIRST_OF_BLOCK + height, staged, zero, lanes);
}

static void load_panel(const MatrixWriter *writer, Block *block, int width, const Expr *terms) {
  const Schedule *schedule = writer->schedule;
  Pool *pool = writer->kernel->pool;
  const Expr *operand = writer->kernel->term->operands[schedule->panel];
  int lanes = writer->routine->lanes;
  const Expr *zero = expr_index(pool, 0), *first = expr_index(pool, (int64_t)width * lanes),
             *term = NULL;
  if (!terms) {
    load_register(writer, block, FIRST_OF_PANEL + width, operand->array,
                  position_at(writer, operand, NULL, first, NULL),
                  stride_along(writer, operand, schedule->matrix.axis));
    return;
  }
  const KernelArray *staged = staging_array(writer);
  Block *body = block_for(pool, block, "k", zero, expr_index(pool, schedule->matrix.depth), &term);
  const Expr *start = position_at(writer, operand, NULL, first, term);
  block_assign_one(pool, body, vector_in(writer, staged, term),
                   expr_load(pool, operand->array, index_add(pool, start, expr_lane(pool, lanes)),
                             expr_binary(pool, EXPR_LESS, term, terms)));
  load_register(writer, block, FIRST_OF_PANEL + width, staged, zero, lanes);
}

static void multiply(const MatrixWriter *writer, Block *block, const Expr *terms) {
  for (int height = 0; height < writer->heights; height++) {
    load_block(writer, block, height, terms);
    for (int width = 0; width < writer->widths; width++) {
      if (height == 0) load_panel(writer, block, width, terms);
      MatrixStep step = {MATRIX_MULTIPLY, .registers = {2 * height + width, FIRST_OF_BLOCK + height,
                                                        FIRST_OF_PANEL + width}};
      add_matrix(writer->kernel->pool, block, step, NULL);
    }
  }
}

static void write_loops_over_terms(const MatrixWriter *writer, Block *block,
                                   const Prefetching *prefetching) {
  const Schedule *schedule = writer->schedule;
  Pool *pool = writer->kernel->pool;
  const Axis *axes = writer->kernel->axes.items;
  const Expr *zero = expr_index(pool, 0), *number = NULL;
  int along = schedule->matrix.axis;
  for (int a = schedule->outputs; a < writer->kernel->axes.count; a++)
    if (a != along) block = block_for(pool, block, "k", zero, axes[a].extent, &writer->at[a]);
  int64_t depth = schedule->matrix.depth;
  const Expr *count = index_quotient(pool, axes[along].extent, depth);
  const Expr *rest = index_remainder(pool, axes[along].extent, depth);
  if (count->max > 0) {
    Block *body = block_for(pool, block, "k", zero, count, &number);
    writer->at[along] = index_scale(pool, number, depth);
    advance_lookahead(pool, body, &prefetching->panel, depth);
    advance_lookahead(pool, body, &prefetching->rows,
                      depth * writer->widths * writer->spans[schedule->lead_axis].elements);
    multiply(writer, body, NULL);
  }
  writer->at[along] = index_scale(pool, count, depth);
  if (rest->max > 0)
    multiply(writer, block_if(pool, block, expr_binary(pool, EXPR_LESS, zero, rest)), rest);
}

const KernelArray *sum_on_matrix_unit(const Schedule *schedule, Routine *routine, Block *block,
                                      const TileSpan *spans, const Prefetching *prefetching) {
  Pool *pool = routine->pool;
  int64_t rows = matrix_rows(schedule), height = spans[schedule->lead_axis].elements;
  MatrixWriter writer = {schedule,
                         schedule->kernel,
                         routine,
                         spans,
                         rows,
                         (int)quotient_up(height, rows),
                         (int)quotient_up(spans[schedule->vector_axis].elements, routine->lanes),
                         NEW_ARRAY(pool->arena, const Expr *, schedule->kernel->axes.count)};
  for (int a = 0; a < schedule->outputs; a++) writer.at[a] = spans[a].start;
  for (int i = 0; i < writer.heights; i++)
    for (int j = 0; j < writer.widths; j++)
      add_matrix(pool, block, (MatrixStep){MATRIX_CLEAR, .registers = {2 * i + j}}, NULL);
  write_loops_over_terms(&writer, block, prefetching);

  int64_t pitch = (int64_t)writer.widths * routine->lanes;
  const KernelArray *sums = routine_array(routine, ARRAY_PRIVATE, pool->real, height * pitch);
  for (int i = 0; i < writer.heights; i++) {
    for (int64_t j = 0; j < writer.widths; j++) {
      const Expr *start = expr_index(pool, first_row(&writer, i) * pitch + j * routine->lanes);
      add_matrix(pool, block,
                 (MatrixStep){MATRIX_STORE, {2 * i + (int)j}, pitch * number_size(pool->real)},
                 expr_load(pool, sums, start, NULL));
    }
  }
  return sums;
}
