// Times the library of models/mnist.model on one row at a time, with no pixel zero.
#include "bench/native/timing.h"
#include "mnist.h"

#include <stdio.h>
#include <stdlib.h>

enum { CALLS = 100, PIXELS = 28 * 28 };
static uint8_t images[CALLS][PIXELS];

static void predict_each(void *model) {
  float scores[10];
  for (int i = 0; i < CALLS; i++)
    if (mnist_predict(model, 1, images[i], scores) != 0) abort();
}

int main(void) {
  for (int i = 0; i < CALLS * PIXELS; i++) images[i / PIXELS][i % PIXELS] = (uint8_t)(1 + i % 251);
  mnist_model *model = NULL;
  if (mnist_create(&model, "cpu", 1) != 0 || mnist_load_weights(model, "initial") != 0) abort();
  printf("{\"seconds\": %g}\n", fastest_call(predict_each, model, 0.5) / CALLS);
  mnist_destroy(model);
  return 0;
}
