#include "compiler/evaluate/evaluator.h"

#include "ir/support/text.h"

#include <string.h>

enum { MAX_NOTES = 4 };

// An error inside the library is told in the name of the def that the user called.
void fail(Evaluator *evaluator, const char *format, ...) {
  const Frame *frame = evaluator->frame;
  const char *called = NULL;
  for (; frame && in_library(frame); frame = frame->caller) called = frame->declaration->name;

  Text text = {.arena = evaluator->arena};
  if (called) text_add(&text, "%s: ", called);
  va_list arguments;
  va_start(arguments, format);
  text_add(&text, "%s", arena_vformat(evaluator->arena, format, arguments));
  va_end(arguments);

  Span shown = evaluator->at;
  for (int notes = 0; frame && notes < MAX_NOTES; frame = frame->caller) {
    if (in_library(frame) || frame->declaration->kind != DECLARATION_DEF ||
        (frame->call.source == shown.source && frame->call.start == shown.start))
      continue;
    shown = frame->call;
    text_add(&text, "\nnote: in `%s`, called at %s", frame->declaration->name,
             span_text(evaluator->arena, shown));
    notes++;
  }
  report(evaluator->diagnostics, evaluator->at, "%s", text_string(&text));
}

void point_at(Evaluator *evaluator, Span span) {
  if (span.source->is_library) return;
  evaluator->at = span;
  evaluator->graph->origin.line = span.line;
  evaluator->graph->origin.column = span.column;
}

static void check_memory(Evaluator *evaluator, size_t wanted) {
  if (arena_bytes(evaluator->arena) + wanted > evaluator->memory_ceiling)
    fail(evaluator,
         "the graph nodes and lists of this evaluation are past the limit of %d MB\n"
         "help: `for` is unrolled; `scan` is not",
         MAX_MEGABYTES);
}

void spend(Evaluator *evaluator, int64_t steps) {
  evaluator->steps += steps;
  if (evaluator->steps > MAX_STEPS)
    fail(evaluator, "evaluation steps are past the limit of 100 million\n"
                    "help: loops and calls run at compile time; leave long work to tensors");
  if (evaluator->graph->node_count > MAX_NODES)
    fail(evaluator, "graph nodes are past the limit of 4 million\n"
                    "help: `for` is unrolled; `scan` is not");
  check_memory(evaluator, 0);
  if ((uintptr_t)__builtin_frame_address(0) < evaluator->stack_floor)
    fail(evaluator, "call depth and nesting together are past the limit");
}

void *spend_memory(Evaluator *evaluator, int64_t count, size_t size) {
  spend(evaluator, count);
  check_memory(evaluator, (size_t)count * size);
  return arena_allocate(evaluator->arena, (size_t)count, size);
}

bool has_learnt(const Evaluator *evaluator, Lesson lesson, int subject, int detail) {
  int key[] = {(int)lesson, subject, detail};
  return table_find(evaluator->lessons, key, sizeof key) != NULL;
}

void learn(Evaluator *evaluator, Lesson lesson, int subject, int detail) {
  int key[] = {(int)lesson, subject, detail};
  *table_place(evaluator->lessons, key, sizeof key) = evaluator->lessons;
  evaluator->has_learnt = true;
}

int lesson_subject(const char *name) {
  return (int)(hash_bytes(0, name, strlen(name)) & INT32_MAX);
}

void start_again(Evaluator *evaluator) {
  longjmp(*evaluator->again, 1);
}

int count_up(Table *table, const char *key) {
  void **place = table_place(table, key, strlen(key));
  if (!*place) *place = NEW(table->arena, int);
  return (*(int *)*place)++;
}

Native *native_of(Evaluator *evaluator, const Declaration *declaration) {
  Global *global = &evaluator->globals[declaration->id];
  if (!global->native) global->native = evaluator->find_native(declaration->name);
  return global->native;
}
