// The calls that R makes on a compiled model.
#include "net.h"

#include <R_ext/Rdynload.h>
#include <dlfcn.h>
#include <stdbool.h>
#include <string.h>

// The pointer's address is the net, and its tag points to the shared object's calls.
Net net_of(SEXP pointer) {
  if (TYPEOF(pointer) != EXTPTRSXP || !R_ExternalPtrAddr(pointer))
    Rf_errorcall(R_NilValue, "a net does not outlast its R process: call tfcc_compile again, with "
                             "the run's folder or a saved file as `weights`");
  return (Net){R_ExternalPtrAddr(R_ExternalPtrTag(pointer)), R_ExternalPtrAddr(pointer)};
}

static void check(const TfccHost *host, bool failed) {
  if (failed) Rf_errorcall(R_NilValue, "%s", host->error());
}

static const char *path_of(SEXP path) {
  return Rf_translateChar(Rf_asChar(path));
}

static void net_close(SEXP pointer) {
  if (R_ExternalPtrAddr(pointer)) net_of(pointer).host->close(net_of(pointer).net);
  R_ClearExternalPtr(pointer);
}

static SEXP net_open(SEXP path) {
  void *object = dlopen(path_of(path), RTLD_NOW | RTLD_LOCAL);
  TfccHost *host = object ? dlsym(object, "tfcc_host") : NULL;
  if (!host) Rf_errorcall(R_NilValue, "%s", dlerror());
  if (host->version != TFCC_HOST_VERSION)
    Rf_errorcall(R_NilValue, "this package is not from the same release as the tfcc command");
  SEXP tag = PROTECT(R_MakeExternalPtr(host, R_NilValue, R_NilValue));
  SEXP pointer = PROTECT(R_MakeExternalPtr(host->open(), tag, R_NilValue));
  check(host, !R_ExternalPtrAddr(pointer));
  R_RegisterCFinalizerEx(pointer, net_close, TRUE);
  UNPROTECT(2);
  return pointer;
}

static SEXP net_text(SEXP pointer, SEXP which) {
  Net net = net_of(pointer);
  return Rf_ScalarString(text_to_r(net.host->text(net.net, (TfccHostText)Rf_asInteger(which))));
}

static SEXP net_classes(SEXP pointer) {
  Net net = net_of(pointer);
  int64_t count = 0;
  const TfccHostArray *classes = net.host->list(net.net, TFCC_CLASSES, &count);
  return arrays_to_r(net.host, classes, count);
}

static SEXP net_load(SEXP pointer, SEXP path) {
  Net net = net_of(pointer);
  check(net.host, net.host->load_weights(net.net, path_of(path)));
  return R_NilValue;
}

static SEXP net_save(SEXP pointer, SEXP path) {
  Net net = net_of(pointer);
  check(net.host, net.host->save_weights(net.net, path_of(path)));
  return R_NilValue;
}

static TfccHostArray *room_for(SEXP owner, Net net, TfccHostList which, int64_t rows,
                               int64_t *count) {
  const TfccHostArray *listed = net.host->list(net.net, which, count);
  TfccHostArray *arrays = owned_memory(owner, (size_t)*count, sizeof *arrays);
  for (int64_t i = 0; i < *count; i++) arrays[i] = array_like(owner, &listed[i], rows);
  return arrays;
}

static SEXP net_get_weights(SEXP pointer) {
  Net net = net_of(pointer);
  SEXP owner = PROTECT(Rf_list1(R_NilValue));
  int64_t count = 0;
  const TfccHostArray *weights = room_for(owner, net, TFCC_WEIGHTS, 0, &count);
  for (int64_t i = 0; i < count; i++)
    check(net.host, net.host->get_weight(net.net, i, (void *)weights[i].data));
  SEXP list = arrays_to_r(net.host, weights, count);
  UNPROTECT(1);
  return list;
}

static SEXP net_set_weights(SEXP pointer, SEXP weights) {
  Net net = net_of(pointer);
  SEXP owner = PROTECT(Rf_list1(R_NilValue));
  TfccHostArray *given = arrays_from_r(owner, weights);
  int64_t count = 0;
  const TfccHostArray *listed = net.host->list(net.net, TFCC_WEIGHTS, &count);
  for (TfccHostArray *one = given; one < given + Rf_xlength(weights); one++)
    for (int64_t i = 0; one->name && one->rank == 1 && one->shape[0] == 1 && i < count; i++)
      if (!listed[i].rank && strcmp(listed[i].name, one->name) == 0)
        one->rank = 0; // R has no scalars
  check(net.host, net.host->set_weights(net.net, given, Rf_xlength(weights)));
  UNPROTECT(1);
  return R_NilValue;
}

// NULL if the short cut does not apply, and the command is needed.
static SEXP net_predict(SEXP pointer, SEXP inputs) {
  enum { FEW_ROWS = 64 };
  Net net = net_of(pointer);
  SEXP owner = PROTECT(Rf_list1(R_NilValue)), result = R_NilValue;
  const TfccHostArray *given = arrays_from_r(owner, inputs);
  int64_t count = 0;
  net.host->list(net.net, TFCC_INPUTS, &count);
  if (count && count == Rf_xlength(inputs) && given->shape[0] <= FEW_ROWS) {
    const TfccHostArray *outputs = room_for(owner, net, TFCC_OUTPUTS, given->shape[0], &count);
    void **places = owned_memory(owner, (size_t)count, sizeof *places);
    for (int64_t i = 0; i < count; i++) places[i] = (void *)outputs[i].data;
    if (!net.host->predict(net.net, given, places)) result = arrays_to_r(net.host, outputs, count);
  }
  UNPROTECT(1);
  return result;
}

// A cast through this type tells the compiler that the change of type is meant.
#define CALL(name, arguments) {#name, (DL_FUNC)(void (*)(void))(name), arguments}

void R_init_tfcc(DllInfo *package);
void R_init_tfcc(DllInfo *package) {
  static const R_CallMethodDef CALLS[] = {CALL(net_open, 1),        CALL(net_text, 2),
                                          CALL(net_classes, 1),     CALL(net_load, 2),
                                          CALL(net_save, 2),        CALL(net_get_weights, 1),
                                          CALL(net_set_weights, 2), CALL(net_predict, 2),
                                          CALL(net_run, 4),         {0}};
  R_registerRoutines(package, NULL, CALLS, NULL, NULL);
  R_useDynamicSymbols(package, FALSE);
}
