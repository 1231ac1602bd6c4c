// Printing takes three passes: which terms need a statement of their own, how long each such value
// is needed, so that its name can be used again as a person would, and the text.
#include "compiler/interop/onnx/tensor/script.h"

#include "compiler/interop/defs.h"
#include "compiler/interop/onnx/tensor/pattern.h"

extern const EmbeddedFile onnx_defs[];

enum { WIDEST_INNER_TERMS = 56, SHORT_TERM = 16, USUAL_NAME_WIDTH = 3, LONGEST_HINT = 12 };

Script script_start(Arena *arena) {
  return (Script){arena, .expressions.arena = arena};
}

const Term *script_add(Script *script, Term term) {
  Text key = {.arena = script->arena};
  text_add(&key, "%s\n%d %p %p %p", term.pattern, term.kind, (const void *)term.weights,
           (const void *)term.name, (const void *)term.body);
  for (int i = 0; i < term.operand_count; i++) {
    text_add(&key, " %d", term.operands[i]->id);
    if (term.operands[i]->depth > term.depth) term.depth = term.operands[i]->depth;
  }
  void **place = table_place(&script->expressions, key.bytes, key.length);
  if (*place) return *place;
  term.id = script->terms.count;
  if (term.operand_count)
    term.operands = arena_copy(script->arena, term.operands,
                               (size_t)term.operand_count * sizeof *term.operands);
  Term *added = *place = arena_copy(script->arena, &term, sizeof term);
  PUSH(script->arena, script->terms, added);
  return added;
}

bool term_is_literal(const Term *term) {
  return term->kind == TERM_EXPRESSION && !term->operand_count && !term->name && !term->body &&
         (term->is_number || strlen(term->pattern) <= SHORT_TERM);
}

// A name, and the id of the last statement that reads the value that it holds.
typedef struct {
  const char *name;
  int needed_until;
} ScriptName;

typedef struct {
  int uses;
  bool is_statement;
  bool has_layer;   // in the text that stands for it
  size_t width;     // of that text, roughly
  int statement;    // the one whose text holds it
  int needed_until; // of a statement
  const char *name;
} Placing;

// What the model and the bodies of its loops have in common.
typedef struct {
  Names scopes;
  LIST(const char *) defs;
  Table scope_names, body_names;
  WeightSet *weights;
  Text bodies;
} ScriptFile;

typedef struct {
  Arena *arena;
  const Term *const *terms; // the last is the result
  int count;
  Placing *placings; // by id
  Names identifiers;
  Table slots;
  ScriptFile *file;
} Printer;

static Placing *placing_of(const Printer *printer, const Term *term) {
  return &printer->placings[term->id];
}

// ---- Statements ----

static void count_uses(const Printer *printer) {
  printer->placings[printer->count - 1].uses = 1;
  for (int id = printer->count - 1; id >= 0; id--) {
    const Term *term = printer->terms[id];
    for (const char *at = term->pattern; printer->placings[id].uses && (at = strchr(at, '$'));)
      placing_of(printer, term->operands[pattern_operand(&at)])->uses++;
  }
}

// A pipeline may be of any length; any other term is left in place only if it is short and plain.
static void choose_statements(const Printer *printer) {
  for (int id = 0; id < printer->count; id++) {
    const Term *term = printer->terms[id];
    Placing *own = &printer->placings[id];
    if (!own->uses) continue;
    own->width = strlen(term->pattern);
    own->has_layer = term->kind == TERM_EXPRESSION && term->weights;
    own->is_statement = term->kind != TERM_EXPRESSION || (own->uses > 1 && !term_is_literal(term));
    int first_inner = pattern_takes_pipe(term->pattern);
    size_t inner_width = 0;
    for (int i = first_inner; i < term->operand_count; i++) {
      const Placing *operand = placing_of(printer, term->operands[i]);
      inner_width += operand->is_statement ? 0 : operand->width;
    }
    for (int i = 0; i < term->operand_count; i++) {
      Placing *operand = placing_of(printer, term->operands[i]);
      bool is_crowded = inner_width > WIDEST_INNER_TERMS && operand->width > SHORT_TERM;
      if (i >= first_inner && (operand->has_layer || is_crowded || term->body))
        operand->is_statement = true;
      own->width += operand->is_statement ? USUAL_NAME_WIDTH : operand->width;
      own->has_layer |= !operand->is_statement && operand->has_layer;
    }
  }
  printer->placings[printer->count - 1].is_statement = true;
}

static void find_lifetimes(const Printer *printer) {
  for (int id = printer->count - 1; id >= 0; id--) {
    const Term *term = printer->terms[id];
    Placing *own = &printer->placings[id];
    if (own->is_statement) own->statement = id;
    for (int i = 0; own->uses && i < term->operand_count; i++) {
      Placing *operand = placing_of(printer, term->operands[i]);
      operand->statement = own->statement;
      if (own->statement > operand->needed_until) operand->needed_until = own->statement;
    }
  }
}

// ---- Names ----

static void list_weights(const Printer *printer, const WeightSet *set, const char *name) {
  for (int i = 0; i < set->weights.count; i++) {
    ScriptWeight weight = set->weights.items[i];
    weight.name = weight.name ? arena_format(printer->arena, "%s/%s", name, weight.name) : name;
    PUSH(printer->arena, printer->file->weights->weights, weight);
  }
}

static const char *scope_name(Printer *printer, const WeightSet *set) {
  void **place = table_place(&printer->file->scope_names, &set, sizeof set);
  if (*place) return *place;
  const char *name = fresh_scope_name(&printer->file->scopes, set->name);
  list_weights(printer, set, name);
  return *place = (void *)quoted(printer->arena, name);
}

static const char *name_if_free(Printer *printer, const char *wanted, const Placing *placing) {
  void **place = table_place(&printer->slots, wanted, strlen(wanted));
  if (!*place) *place = NEW(printer->arena, ScriptName);
  ScriptName *slot = *place;
  if (!slot->name) slot->name = fresh_identifier(&printer->identifiers, wanted);
  if (slot->needed_until > placing->statement) return NULL;
  slot->needed_until = placing->needed_until;
  return slot->name;
}

// "query" for what the layer "attention.query" gives, where several such values are at hand.
static const char *hinted_name(Printer *printer, const Term *term) {
  const Placing *own = placing_of(printer, term);
  while (!term->weights && own->has_layer) term = term->operands[0];
  const char *dot = term->weights ? strrchr(term->weights->name, '.') : NULL;
  const char *word = dot ? dot + 1 : "";
  bool is_plain =
      *word && strlen(word) <= LONGEST_HINT && !word[strspn(word, "abcdefghijklmnopqrstuvwxyz_")];
  if (!is_plain || own->uses > 1 || own->needed_until <= own->statement + 2) return NULL;
  const ScriptName *slot = table_find(&printer->slots, word, strlen(word));
  if (!slot && table_find(&printer->identifiers.taken, word, strlen(word))) return NULL;
  return name_if_free(printer, word, own);
}

static const char *variable_name(Printer *printer, const Term *term) {
  static const char letters[] = "xyzuvw";
  const char *name = hinted_name(printer, term);
  for (int i = 0; !name; i++)
    name = name_if_free(printer,
                        i < (int)strlen(letters) ? arena_format(printer->arena, "%c", letters[i])
                                                 : arena_format(printer->arena, "x%d", i),
                        placing_of(printer, term));
  return name;
}

// ---- Text ----

static void print_operand(Printer *printer, const Term *term, Tightness needed, Text *text);
static void print_function(Printer *printer, const Term *term, Text *text);

// After a pipe, the first operand is left out.
static void print_term(Printer *printer, const Term *term, bool is_piped, Text *text) {
  if (term->body) {
    print_function(printer, term, text);
    return;
  }
  const char *at = term->pattern;
  for (const char *place = NULL; (place = strchr(at, '$'));) {
    text_add(text, "%.*s", (int)(place - at), at);
    at = place;
    int operand = pattern_operand(&at);
    if (is_piped && operand == 0)
      at += strspn(at, ", ");
    else
      print_operand(printer, term->operands[operand], pattern_needs(term->pattern, place), text);
  }
  if (term->kind != TERM_EXPRESSION || !term->weights) {
    text_add(text, "%s", at);
    return;
  }
  text_add(text, "%.*s", (int)strlen(at) - 1, at);
  text_add(text, "%sname = %s)", text->bytes[text->length - 1] == '(' ? "" : ", ",
           scope_name(printer, term->weights));
}

static void print_operand(Printer *printer, const Term *term, Tightness needed, Text *text) {
  if (placing_of(printer, term)->is_statement) {
    text_add(text, "%s", placing_of(printer, term)->name);
    return;
  }
  bool is_loose = pattern_tightness(term->pattern) < needed;
  text_add(text, is_loose ? "(" : "");
  print_term(printer, term, false, text);
  text_add(text, is_loose ? ")" : "");
}

// One call is written plainly, and several in a row as a pipeline.
static void print_statement(Printer *printer, const Term *term, const char *start, Text *out) {
  LIST(const Term *) calls = {0};
  const Term *head = term;
  for (; pattern_takes_pipe(head->pattern) && !head->operands[0]->body &&
         (head == term || !placing_of(printer, head)->is_statement);
       head = head->operands[0])
    PUSH(printer->arena, calls, head);
  bool starts_with_call =
      calls.count == 1 || (calls.count && !placing_of(printer, head)->is_statement);
  if (starts_with_call) head = calls.items[--calls.count];
  Text line = {.arena = printer->arena};
  text_add(&line, "  %s", start);
  if (starts_with_call || head == term)
    print_term(printer, head, false, &line);
  else
    print_operand(printer, head, BINDS_WHOLE, &line);
  add_code_line(out, line.bytes);
  while (calls.count) {
    line = (Text){.arena = printer->arena};
    text_add(&line, "    |> ");
    print_term(printer, calls.items[--calls.count], true, &line);
    add_code_line(out, line.bytes);
  }
}

static void print_body(Printer *printer, Text *out) {
  bool saw_layer = false;
  for (int id = 0; id < printer->count; id++) {
    const Term *term = printer->terms[id];
    Placing *own = &printer->placings[id];
    if (!own->is_statement || term->kind == TERM_INPUT) continue;
    const char *start = "";
    if (term->kind != TERM_EXPRESSION) {
      own->name = fresh_identifier(&printer->identifiers, term->weights->name);
      list_weights(printer, term->weights, own->name);
      start = arena_format(printer->arena, "%s %s = ", term->kind == TERM_PARAM ? "param" : "state",
                           own->name);
    } else if (id + 1 < printer->count) {
      own->name = variable_name(printer, term);
      start = arena_format(printer->arena, "%s = ", own->name);
    }
    print_statement(printer, term, start, out);
    // Where a value forks after some layers, a block of the network has ended.
    bool ends_block = saw_layer && own->uses > 1 && term->kind == TERM_EXPRESSION;
    saw_layer = !ends_block && (saw_layer || own->has_layer);
    if (ends_block) text_add(out, "\n");
  }
}

static const char *name_input(Printer *printer, const Term *term, const char *wanted) {
  Placing *own = placing_of(printer, term);
  own->is_statement = true;
  own->name = name_if_free(printer, wanted, own);
  return own->name = own->name ? own->name : fresh_identifier(&printer->identifiers, wanted);
}

static void print_heading(Printer *printer, const char *model_name, Text *out) {
  Text line = {.arena = printer->arena};
  Names names = names_for_identifiers(printer->arena);
  text_add(&line, "model %s(", fresh_identifier(&names, model_name));
  for (int id = 0, count = 0; id < printer->count; id++) {
    const Term *term = printer->terms[id];
    if (term->kind == TERM_INPUT)
      text_add(&line, "%s%s: %s", count++ ? ", " : "", name_input(printer, term, term->name),
               term->pattern);
  }
  text_add(&line, ") {");
  add_code_line(out, line.bytes);
}

// ---- Defs ----

static Printer start_printer(const Script *script, int count, ScriptFile *file) {
  Arena *arena = script->arena;
  Printer printer = {arena,
                     script->terms.items,
                     count,
                     NEW_ARRAY(arena, Placing, count),
                     .slots.arena = arena,
                     .file = file};
  count_uses(&printer);
  choose_statements(&printer);
  find_lifetimes(&printer);
  return printer;
}

// No variable may hide a def.
static void start_names(Printer *printer) {
  printer->identifiers = names_for_identifiers(printer->arena);
  for (int i = 0; i < printer->file->defs.count; i++)
    names_reserve(&printer->identifiers, printer->file->defs.items[i]);
}

// Adds a def for the body of a loop, and binds what it takes from outside. `name = ""` keeps the
// names of its layers as they would be without the loop.
static void print_function(Printer *printer, const Term *term, Text *text) {
  Printer inner = start_printer(term->body, term->body->terms.count, printer->file);
  start_names(&inner);
  const char *name = table_find(&printer->file->body_names, &term->body, sizeof term->body);
  Text heading = {.arena = printer->arena}, def = {.arena = printer->arena};
  text_add(text, "%s(", name);
  text_add(&heading, "def %s(", name);
  for (int id = 0, operand = 0; id < inner.count; id++) {
    const Term *input = inner.terms[id];
    if (input->kind != TERM_INPUT) continue;
    const char *outer = input->name ? NULL : placing_of(printer, term->operands[operand++])->name;
    const char *own = name_input(&inner, input, outer ? outer : input->name);
    text_add(&heading, "%s%s", id ? ", " : "", own);
    if (outer) text_add(text, "%s = %s, ", own, outer);
  }
  text_add(text, "name = \"\")");
  text_add(&heading, ") {");
  add_code_line(&def, heading.bytes);
  print_body(&inner, &def);
  text_add(&printer->file->bodies, "\n%s}\n", def.bytes);
}

// Lists the patterns in use, and names the bodies of loops.
static void survey(ScriptFile *file, const Term *term, Text *patterns) {
  text_add(patterns, "%s\n", term->pattern);
  if (!term->body) return;
  const char *name = arena_format(patterns->arena, "loop_%d", file->defs.count + 1);
  PUSH(patterns->arena, file->defs, name);
  *table_place(&file->body_names, &term->body, sizeof term->body) = (void *)name;
  for (int id = 0; id < term->body->terms.count; id++)
    survey(file, term->body->terms.items[id], patterns);
}

// Copies the defs that the patterns call, and names the bodies of loops.
static const char *needed_defs(Printer *printer) {
  Text defs = {.arena = printer->arena}, patterns = {.arena = printer->arena};
  for (int id = 0; id < printer->count; id++)
    if (printer->placings[id].uses) survey(printer->file, printer->terms[id], &patterns);
  Names names = names_for_identifiers(printer->arena);
  DefCopier copier = def_copier_start(onnx_defs, &names, &defs);
  const Declaration *const *offered = (const Declaration *const *)copier.unit->declarations.items;
  for (int i = 0; i < copier.unit->declarations.count; i++)
    if (pattern_calls(patterns.bytes, offered[i]->name))
      PUSH(printer->arena, printer->file->defs, copy_def(&copier, offered[i]));
  return defs.length ? arena_format(printer->arena, "\n%.*s", (int)defs.length - 1, defs.bytes)
                     : "";
}

void script_print(Script *script, const char *model_name, const Term *const *outputs,
                  int output_count, Text *source, WeightSet *weights) {
  Arena *arena = script->arena;
  Text list = {.arena = arena};
  for (int i = 0; i < output_count; i++) text_add(&list, "%s$%d", i ? ", " : "", i);
  const Term *result = outputs[0];
  bool precedes_input = false;
  for (int id = result->id; id < script->terms.count; id++)
    precedes_input |= script->terms.items[id]->kind == TERM_INPUT;
  if (output_count > 1 || result->kind != TERM_EXPRESSION || precedes_input)
    result = script_add(
        script,
        (Term){.pattern = output_count > 1 ? arena_format(arena, "[%s]", list.bytes) : list.bytes,
               .operands = outputs,
               .operand_count = output_count});
  ScriptFile file = {.scopes.taken.arena = arena,
                     .scope_names.arena = arena,
                     .body_names.arena = arena,
                     .weights = weights,
                     .bodies.arena = arena};
  Printer printer = start_printer(script, result->id + 1, &file);
  const char *defs = needed_defs(&printer);
  start_names(&printer);
  print_heading(&printer, model_name, source);
  print_body(&printer, source);
  text_add(source, "}\n%s%s", text_string(&file.bodies), defs);
}
