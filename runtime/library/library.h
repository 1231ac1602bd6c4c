// What a model's own library calls: see compiler/driver/templates/library.h.in for the meaning.
// Nothing here exits, prints, touches a signal or keeps state outside its handle.
#pragma once

#include "runtime/program.h"

typedef struct TfccModel TfccModel;

// Each returns 0, or 1 with a message in the handle.
int tfcc_create(const TfccProgram *program, TfccModel **created, const char *device, int threads);
int tfcc_load_weights(TfccModel *model, const char *path);
int tfcc_save_weights(TfccModel *model, const char *path);
int tfcc_set_option(TfccModel *model, const char *name, double value);
// `number` is that of a model of the file. `columns` has a place for each of that model's, though
// prediction reads only the inputs.
int tfcc_predict(TfccModel *model, int number, int64_t rows, const void *const *columns,
                 void *const *outputs);
int tfcc_adapt(TfccModel *model, int64_t rows, const void *const *columns);
// `loss` is NULL, or has the program's real type.
int tfcc_train_step(TfccModel *model, int64_t rows, const void *const *columns, void *loss);

const char *tfcc_error(const TfccModel *model);
void tfcc_destroy(TfccModel *model);
