#include "runtime/training/watch.h"

static bool improves(const TfccWatch *watch, const WatchState *state, double value) {
  if (isnan(state->best)) return isfinite(value);
  double gain = value - state->best;
  return (strcmp(watch->mode, "max") == 0 ? gain : -gain) > fabs(watch->min_delta);
}

Advice watch_for_stopping(const TfccWatch *watch, WatchState *state, int64_t epoch, double value) {
  if (epoch < watch->start_from_epoch) return KEEP_TRAINING;
  if (improves(watch, state, value)) {
    *state = (WatchState){.best = value, .best_epoch = epoch};
    return KEEP_THESE_WEIGHTS;
  }
  state->waited++;
  return state->waited >= watch->patience && epoch > 0 ? STOP_TRAINING : KEEP_TRAINING;
}

double watch_for_plateau(const TfccWatch *watch, WatchState *state, double value, double rate) {
  if (state->cooldown > 0) {
    state->cooldown--;
    state->waited = 0;
  }
  if (improves(watch, state, value)) {
    state->best = value;
    state->waited = 0;
    return 1;
  }
  if (state->cooldown > 0 || ++state->waited < watch->patience) return 1;
  // A rate that was scaled down to the least may come out a rounding error above it.
  if (rate <= watch->min_lr * (1 + 1e-6)) return 1;
  state->cooldown = watch->cooldown;
  state->waited = 0;
  return fmax(watch->factor, watch->min_lr / rate);
}
