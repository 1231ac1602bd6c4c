#include "compiler/interop/onnx/tensor/scan.h"

#include <inttypes.h>

typedef LIST(const Term *) Terms;

ScanDraft scan_start(Translator *t, int depth) {
  ScanDraft scan = {t->script.terms.count, .depth = depth};
  scan.index = scan_argument(t, &scan);
  return scan;
}

const Term *scan_argument(Translator *t, const ScanDraft *scan) {
  return script_add(&t->script, (Term){.kind = TERM_ARGUMENT,
                                       .pattern = FORMAT(t, "%d", t->script.terms.count),
                                       .depth = scan->depth});
}

// ---- Counting the iterations ----

enum { MOST_PLAYED_TERMS = 1 << 24 }; // in all loops together

typedef struct {
  bool is_needed;
  double value;
  const ScanPart *carry;
} Register;

// Marks what `term` is computed from, in this iteration and in earlier ones. False if that is more
// than numbers.
static bool mark_needed(Translator *t, const ScanDraft *scan, Register *registers,
                        const Term *term) {
  Terms open = {0};
  PUSH(t->arena, open, term);
  while (open.count) {
    term = open.items[--open.count];
    Register *own = &registers[term->id];
    if (own->is_needed) continue;
    own->is_needed = true;
    own->value = own->carry ? own->carry->source->number : term->number;
    if (own->carry ? !own->carry->source->is_number
                   : !term->is_number && !term->fold && term != scan->index)
      return false;
    if (own->carry) PUSH(t->arena, open, own->carry->next);
    for (int i = 0; i < term->operand_count; i++) PUSH(t->arena, open, term->operands[i]);
  }
  return true;
}

static void compute_iteration(const Terms *steps, Register *registers) {
  for (int i = 0; i < steps->count; i++) {
    const Term *term = steps->items[i];
    double operands[MOST_ELEMENT_OPERANDS];
    for (int k = 0; k < term->operand_count; k++)
      operands[k] = registers[term->operands[k]->id].value;
    double value = term->fold(operands);
    registers[term->id].value = term->is_f32 ? (float)value : value;
  }
}

int64_t scan_count_iterations(Translator *t, const ScanDraft *scan, const Term *condition,
                              int64_t most) {
  if (condition->is_number) return condition->number != 0 ? most : 1;
  int count = t->script.terms.count;
  Register *registers = NEW_ARRAY(t->arena, Register, count);
  for (int i = 0; i < scan->carries.count; i++)
    registers[scan->carries.items[i].argument->id].carry = &scan->carries.items[i];
  if ((t->played_terms += count) > MOST_PLAYED_TERMS || !mark_needed(t, scan, registers, condition))
    return 0;
  Terms steps = {0};
  for (int id = 0; id < count; id++) {
    const Term *term = t->script.terms.items[id];
    if (registers[id].is_needed && term->fold) PUSH(t->arena, steps, term);
  }
  double *next = NEW_ARRAY(t->arena, double, scan->carries.count + 1);
  for (int64_t iteration = 0; iteration < most; iteration++) {
    if ((t->played_terms += 1 + steps.count + scan->carries.count) > MOST_PLAYED_TERMS)
      step_refuse(t, "it has not ended after %" PRId64 " iterations", iteration);
    registers[scan->index->id].value = (double)iteration;
    compute_iteration(&steps, registers);
    for (int i = 0; i < scan->carries.count; i++)
      next[i] = registers[scan->carries.items[i].next->id].value;
    if (registers[condition->id].value == 0) return iteration + 1;
    for (int i = 0; i < scan->carries.count; i++)
      registers[scan->carries.items[i].argument->id].value = next[i];
  }
  return most;
}

// ---- The call ----

// Carries, items and outputs are each passed as none, as one tensor or as a list.
static const Term *bundle(Translator *t, const Terms *parts) {
  if (parts->count == 1) return parts->items[0];
  Text list = {.arena = t->arena};
  for (int i = 0; i < parts->count; i++) text_add(&list, "%s$%d", i ? ", " : "", i);
  return term_of(t, parts->count ? FORMAT(t, "[%s]", list.bytes) : "none", parts->items,
                 parts->count);
}

static const Term *unbundled(Script *script, const Term *whole, int part, int count) {
  if (count == 1) return whole;
  return script_add(script, (Term){.pattern = arena_format(script->arena, "$0[%d]", part),
                                   .operands = &whole,
                                   .operand_count = 1});
}

// `scan` would take a list of nothing but numbers for one tensor.
static const Term *as_tensor(Translator *t, const Term *term) {
  return term->is_number ? TERM(t, "array($0)", term) : term;
}

// A body on its way into a script of its own.
typedef struct {
  Script *script;
  Table copies;
  Terms captured;
} Extraction;

static const Term **copy_place(Extraction *extraction, const Term *term) {
  return (const Term **)table_place(&extraction->copies, &term->id, sizeof term->id);
}

// Without the type of an input, the pattern only has to tell it from the others.
static const Term *add_parameter(Script *script, const char *name) {
  const char *number = arena_format(script->arena, "%d", script->terms.count);
  return script_add(script, (Term){.kind = TERM_INPUT, .pattern = number, .name = name});
}

// Whatever is the same in all iterations is computed before the loop, and handed to the body.
static const Term *copy_of(Extraction *extraction, const Term *term) {
  const Term **place = copy_place(extraction, term);
  if (*place) return *place;
  if (term_is_literal(term)) return *place = script_add(extraction->script, *term);
  PUSH(extraction->script->arena, extraction->captured, term);
  return *place = add_parameter(extraction->script, NULL);
}

// By id, from the body's first on.
static const bool *used_terms(Translator *t, const ScanDraft *scan, const Term *result) {
  bool *is_used = NEW_ARRAY(t->arena, bool, t->script.terms.count - scan->first_id);
  is_used[result->id - scan->first_id] = true;
  for (int id = result->id; id >= scan->first_id; id--) {
    const Term *term = t->script.terms.items[id];
    for (int i = 0; is_used[id - scan->first_id] && i < term->operand_count; i++)
      if (term->operands[i]->depth == scan->depth)
        is_used[term->operands[i]->id - scan->first_id] = true;
  }
  return is_used;
}

static const Term *function_of(Translator *t, const ScanDraft *scan, const Term *result,
                               const bool *is_used, const Terms *items) {
  Script *body = NEW(t->arena, Script);
  *body = script_start(t->arena);
  Extraction extraction = {body, .copies.arena = t->arena};
  const Term *carry = add_parameter(body, "carry"), *item = add_parameter(body, "item");
  for (int i = 0; i < scan->carries.count; i++)
    *copy_place(&extraction, scan->carries.items[i].argument) =
        unbundled(body, carry, i, scan->carries.count);
  for (int i = 0; i < items->count; i++)
    *copy_place(&extraction, items->items[i]) = unbundled(body, item, i, items->count);
  for (int id = scan->first_id; id <= result->id; id++) {
    const Term *term = t->script.terms.items[id];
    if (!is_used[id - scan->first_id] || term->kind == TERM_ARGUMENT) continue;
    const Term **operands = NEW_ARRAY(t->arena, const Term *, term->operand_count + 1);
    for (int i = 0; i < term->operand_count; i++)
      operands[i] = copy_of(&extraction, term->operands[i]);
    Term copy = *term;
    copy.operands = operands;
    *copy_place(&extraction, term) = script_add(body, copy);
  }
  Text pattern = {.arena = t->arena};
  for (int i = 0; i < extraction.captured.count; i++) text_add(&pattern, "$%d,", i);
  return script_add(&t->script, (Term){.pattern = text_string(&pattern),
                                       .operands = extraction.captured.items,
                                       .operand_count = extraction.captured.count,
                                       .body = body});
}

const Term *scan_finish(Translator *t, const ScanDraft *scan) {
  Terms firsts = {0}, nexts = {0}, outputs = {0}, items = {0}, sources = {0};
  for (int i = 0; i < scan->carries.count; i++) {
    PUSH(t->arena, firsts, as_tensor(t, scan->carries.items[i].source));
    PUSH(t->arena, nexts, scan->carries.items[i].next);
  }
  for (int i = 0; i < scan->outputs.count; i++)
    PUSH(t->arena, outputs, as_tensor(t, scan->outputs.items[i]));
  const Term *halves[] = {bundle(t, &nexts), bundle(t, &outputs)};
  const Term *result = script_add(&t->script, (Term){.pattern = "[$0, $1]",
                                                     .operands = halves,
                                                     .operand_count = 2,
                                                     .name = (const char *)scan->index,
                                                     .depth = scan->depth});
  const bool *is_used = used_terms(t, scan, result);
  ScanPart numbers = {scan->index,
                      .source =
                          term_of(t, FORMAT(t, "iota([%" PRId64 "])", scan->iterations), NULL, 0)};
  for (int i = 0; i <= scan->items.count; i++) {
    const ScanPart *item = i < scan->items.count ? &scan->items.items[i] : &numbers;
    if (!is_used[item->argument->id - scan->first_id]) continue;
    PUSH(t->arena, items, item->argument);
    PUSH(t->arena, sources, item->source);
  }
  const Term *operands[] = {function_of(t, scan, result, is_used, &items), bundle(t, &firsts),
                            bundle(t, &sources)};
  if (items.count) return term_of(t, "scan($0, $1, $2)", operands, 3);
  return term_of(t, FORMAT(t, "scan($0, $1, length = %" PRId64 ")", scan->iterations), operands, 2);
}

const Term *scan_result(Translator *t, const ScanDraft *scan, const Term *call, int part) {
  int carries = scan->carries.count;
  if (part < carries) return unbundled(&t->script, TERM(t, "$0[0]", call), part, carries);
  return unbundled(&t->script, TERM(t, "$0[1]", call), part - carries, scan->outputs.count);
}
