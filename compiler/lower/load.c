#include "compiler/lower/load.h"

#include "compiler/evaluate/natives/natives.h"
#include "compiler/lower/lowering.h"
#include "ir/autodiff/modes.h"

#include <sys/resource.h>

enum { MAX_STACK_BYTES = 64 << 20 };

// Calls and nesting have their own limits, but one inside the other could still fill the stack.
static uintptr_t stack_floor(void) {
  struct rlimit limit = {MAX_STACK_BYTES, 0};
  getrlimit(RLIMIT_STACK, &limit);
  rlim_t bytes = limit.rlim_cur < MAX_STACK_BYTES ? limit.rlim_cur : MAX_STACK_BYTES;
  return (uintptr_t)__builtin_frame_address(0) - bytes / 8 * 7;
}

// Gradients add many nodes in one call.
static void check_limits(void *evaluator) {
  spend(evaluator, 0);
}

// False if the evaluation learnt a lesson, and has to start again.
static bool try_lowering(Evaluator *evaluator) {
  jmp_buf again;
  evaluator->again = &again;
  if (setjmp(again)) return false;
  evaluator->graph->watch = check_limits;
  evaluator->graph->watcher = evaluator;
  lower_program(evaluator);
  evaluator->graph->watch = NULL;
  return true;
}

// Given a model that was lowered already, this adds to its graph, with `grad` in forward mode.
static const Evaluator *evaluate_program(Diagnostics *diagnostics, const Program *program,
                                         NumberType real, Table *lessons, const Model *lowered) {
  Arena *arena = diagnostics->arena;
  size_t memory_ceiling = arena_bytes(arena) + (size_t)MAX_MEGABYTES * 1000000;
  Evaluator *evaluator = NEW(arena, Evaluator);
  do {
    Model *model = NEW(arena, Model);
    model->real = real;
    model->module.graph = lowered ? lowered->module.graph : graph_create(arena);
    *evaluator = (Evaluator){
        .arena = arena,
        .diagnostics = diagnostics,
        .program = program,
        .find_native = find_native,
        .model = model,
        .graph = model->module.graph,
        .at = program->main->model->span,
        .purpose = FOR_MODEL,
        .steps = evaluator->steps,
        .memory_ceiling = memory_ceiling,
        .stack_floor = stack_floor(),
        .lessons = lessons,
        .in_forward_mode = lowered != NULL,
        .weight_names = {.arena = arena},
        .freezings = {.arena = arena},
        .logits = {.arena = arena},
        .are_logits = {.arena = arena},
        .intervals = {.arena = arena},
        .masks = {.arena = arena},
        .makers = {.arena = arena},
        .counters = {.arena = arena},
    };
  } while (!try_lowering(evaluator));
  return evaluator;
}

Model *lower_model(Diagnostics *diagnostics, const Program *program, NumberType real) {
  Table lessons = {.arena = diagnostics->arena};
  const Evaluator *evaluator = evaluate_program(diagnostics, program, real, &lessons, NULL);
  if (evaluator->has_small_grads)
    offer_forward_mode(
        &evaluator->model->module,
        &evaluate_program(diagnostics, program, real, &lessons, evaluator->model)->model->module);
  evaluator->model->name = program->main->model->name;
  evaluator->model->source = program->main->source->text;
  return evaluator->model;
}
