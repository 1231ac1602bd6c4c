// Keras's callbacks that watch one metric at the end of each epoch.
#pragma once

#include "runtime/run/snapshot.h"

typedef enum { KEEP_TRAINING, KEEP_THESE_WEIGHTS, STOP_TRAINING } Advice;

// `epoch` counts from 0.
Advice watch_for_stopping(const TfccWatch *watch, WatchState *state, int64_t epoch, double value);

// What to multiply the learning rate by, which is `rate` now, or NaN if the optimizer has none.
double watch_for_plateau(const TfccWatch *watch, WatchState *state, double value, double rate);
