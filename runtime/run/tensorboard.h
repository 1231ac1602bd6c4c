// Event files for TensorBoard, under the folders and tags that Keras uses.
#pragma once

#include "runtime/engine/variables.h"
#include "runtime/run/history.h"

#include <stdio.h>

// A run keeps one file in each folder, however many jobs it takes.
typedef struct {
  char *path;
  FILE *stream;
  int64_t epochs; // those logged
} EventFile;

// Zeroed, it is ready for use.
typedef struct {
  EventFile train, validation;
} Board;

// Logs the epochs that the files lack, the last of them with the histograms and pictures of
// `weights`.
bool board_update(Board *board, const char *folder, const History *history,
                  const Variables *weights, Error *error);
void board_close(Board *board);
