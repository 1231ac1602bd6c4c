// AMX's tile registers, in plain C, for the processor x86-64-v4-amx-on-v3. What would fault on the
// real unit aborts here.
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

// Only generated code calls these.
void imitate_matrix_release(void);
void imitate_matrix_configure(const uint8_t *layout);
void imitate_matrix_clear(int8_t number);
void imitate_matrix_load(int8_t number, const char *memory, int64_t pitch);
void imitate_matrix_store(int8_t number, char *memory, int64_t pitch);
void imitate_matrix_multiply(int8_t sums, int8_t left, int8_t right);

enum { REGISTERS = 8, ROWS = 16, WORDS = 16 };

typedef struct {
  int rows, words;
  uint32_t elements[ROWS][WORDS];
} TileRegister;

static _Thread_local TileRegister tiles[REGISTERS];

static TileRegister *configured(int8_t number) {
  if (number < 0 || number >= REGISTERS || !tiles[number].rows) abort();
  return &tiles[number];
}

static float as_float(uint32_t bits) {
  float value = 0;
  memcpy(&value, &bits, sizeof value);
  return value;
}

void imitate_matrix_release(void) {
  memset(tiles, 0, sizeof tiles);
}

void imitate_matrix_configure(const uint8_t *layout) {
  imitate_matrix_release();
  for (int i = 0; i < REGISTERS; i++) {
    int bytes = layout[16 + 2 * i] | layout[17 + 2 * i] << 8, rows = layout[48 + i];
    if (layout[0] != 1 || bytes > 4 * WORDS || bytes % 4 || rows > ROWS) abort();
    tiles[i].rows = rows;
    tiles[i].words = bytes / 4;
  }
}

void imitate_matrix_clear(int8_t number) {
  memset(configured(number)->elements, 0, sizeof tiles->elements);
}

void imitate_matrix_load(int8_t number, const char *memory, int64_t pitch) {
  TileRegister *tile = configured(number);
  for (int row = 0; row < tile->rows; row++)
    memcpy(tile->elements[row], memory + row * pitch, 4 * (size_t)tile->words);
}

void imitate_matrix_store(int8_t number, char *memory, int64_t pitch) {
  const TileRegister *tile = configured(number);
  for (int row = 0; row < tile->rows; row++)
    memcpy(memory + row * pitch, tile->elements[row], 4 * (size_t)tile->words);
}

// Each word of a and b holds two bf16 numbers.
void imitate_matrix_multiply(int8_t sums, int8_t left, int8_t right) {
  TileRegister *c = configured(sums);
  const TileRegister *a = configured(left), *b = configured(right);
  if (a->rows != c->rows || a->words != b->rows || b->words != c->words) abort();
  for (int m = 0; m < c->rows; m++) {
    for (int n = 0; n < c->words; n++) {
      float low = 0, high = 0;
      for (int k = 0; k < a->words; k++) {
        low += as_float(a->elements[m][k] << 16) * as_float(b->elements[k][n] << 16);
        high += as_float(a->elements[m][k] & 0xffff0000) * as_float(b->elements[k][n] & 0xffff0000);
      }
      float sum = as_float(c->elements[m][n]) + (low + high);
      memcpy(&c->elements[m][n], &sum, sizeof sum);
    }
  }
}
