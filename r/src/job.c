// Runs a command, and tends R's console and its interrupts meanwhile.
#include "net.h"

#include <R_ext/Utils.h>

typedef struct {
  const TfccHost *host;
  TfccJob *job;
  SEXP owner, show;
} Running;

static int attribute(SEXP list, const char *name) {
  return Rf_asInteger(Rf_getAttrib(list, Rf_install(name)));
}

// A list of arrays has the attributes `is_table`, and `targets` for how many of the last are such.
static TfccHostFlag flag_from_r(SEXP owner, const char *name, SEXP value) {
  TfccHostFlag flag = {.name = name};
  if (Rf_isString(value)) {
    flag.value = CHAR(STRING_ELT(value, 0));
    return flag;
  }
  TfccHostArray *arrays = arrays_from_r(owner, value);
  flag.arrays = arrays;
  flag.array_count = Rf_xlength(value);
  flag.is_table = attribute(value, "is_table");
  for (int i = 1; i <= attribute(value, "targets"); i++) arrays[flag.array_count - i].is_target = 1;
  return flag;
}

static void take_interrupt(void *unused) {
  (void)unused;
  R_CheckUserInterrupt();
}

static void show(SEXP function, TfccHostNews news, const char *text) {
  SEXP kind = PROTECT(Rf_mkString(news == TFCC_PROGRESS ? "progress"
                                  : news == TFCC_LINE   ? "line"
                                                        : "warning"));
  SEXP words = PROTECT(Rf_ScalarString(text_to_r(text)));
  Rf_eval(PROTECT(Rf_lang3(function, kind, words)), R_BaseEnv);
  UNPROTECT(3);
}

static SEXP follow(void *context) {
  const Running *running = context;
  const TfccHost *host = running->host;
  const char *text = NULL;
  TfccHostNews news = TFCC_QUIET;
  while ((news = host->wait(running->job, 0.05, &text)) < TFCC_DONE) {
    if (!R_ToplevelExec(take_interrupt, NULL)) host->stop(running->job);
    if (news != TFCC_QUIET) show(running->show, news, text);
  }
  if (news == TFCC_LOST) R_PreserveObject(running->owner);
  SEXP ending = PROTECT(Rf_mkNamed(VECSXP, (const char *[]){"end", "message", "results", ""}));
  SET_VECTOR_ELT(ending, 0,
                 Rf_mkString(news == TFCC_DONE      ? "done"
                             : news == TFCC_STOPPED ? "stopped"
                                                    : "failed"));
  SET_VECTOR_ELT(ending, 1, Rf_ScalarString(text_to_r(text)));
  if (news <= TFCC_STOPPED) {
    int64_t count = 0;
    const TfccHostArray *results = host->results(running->job, &count);
    SET_VECTOR_ELT(ending, 2, arrays_to_r(host, results, count));
  }
  UNPROTECT(1);
  return ending;
}

static void release(void *context) {
  const Running *running = context;
  running->host->release(running->job);
}

SEXP net_run(SEXP pointer, SEXP command, SEXP flags, SEXP show_news) {
  Net net = net_of(pointer);
  SEXP owner = PROTECT(Rf_list2(flags, pointer));
  SEXP names = PROTECT(Rf_getAttrib(flags, R_NamesSymbol));
  TfccHostFlag *given = owned_memory(owner, (size_t)Rf_xlength(flags), sizeof *given);
  for (R_xlen_t i = 0; i < Rf_xlength(flags); i++)
    given[i] = flag_from_r(owner, CHAR(STRING_ELT(names, i)), VECTOR_ELT(flags, i));
  TfccJob *job = net.host->start(net.net, CHAR(Rf_asChar(command)), given, Rf_xlength(flags));
  if (!job) Rf_errorcall(R_NilValue, "%s", net.host->error());
  Running running = {net.host, job, owner, show_news};
  SEXP ending = R_ExecWithCleanup(follow, &running, release, &running);
  UNPROTECT(2);
  return ending;
}
