#include "compiler/driver/bindings.h"

#include "compiler/support/configuration.h"
#include "ir/support/invariant.h"
#include "ir/support/table.h"
#include "ir/support/text.h"
#include "ir/target/target.h"
#include "runtime/support/embedded.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

extern const EmbeddedFile template_files[];

// What each @BLANK@ of the templates stands for, as a Text.
static Text *blank(Table *blanks, const char *name, size_t length) {
  void **place = table_place(blanks, name, length);
  if (!*place) *place = arena_copy(blanks->arena, &(Text){.arena = blanks->arena}, sizeof(Text));
  return *place;
}

static Text *named(Table *blanks, const char *prefix, const char *group) {
  const char *name = arena_format(blanks->arena, "%s%s", prefix, group);
  return blank(blanks, name, strlen(name));
}

// Fills the blanks up to the end of the text, or to @END@, and returns what follows. The part from
// @EACH@ to @END@ is written for each model of the file, with that one's blanks.
static const char *fill_part(Text *text, Table *blanks, int model_count, const char *rest) {
  for (;;) {
    size_t plain = strcspn(rest, "@");
    text_add(text, "%.*s", (int)plain, rest);
    if (!rest[plain]) return rest + plain;
    const char *name = rest + plain + 1, *end = strchr(name, '@');
    if (!isupper((unsigned char)*name)) { // a symbol of LLVM's IR
      text_add(text, "@");
      rest = name;
      continue;
    }
    INVARIANT(end);
    rest = end + 1;
    if (strncmp(name, "END@", strlen("END@")) == 0) return rest;
    for (int i = 0; strncmp(name, "EACH@", strlen("EACH@")) == 0 && i < model_count; i++)
      rest = fill_part(text, &blanks[i], 0, end + 1);
    text_add(text, "%s", text_string(blank(blanks, name, (size_t)(end - name))));
  }
}

static const char *fill(Table *blanks, int model_count, const char *template_name) {
  const EmbeddedFile *file = template_files;
  while (strcmp(file->name, template_name) != 0) file++;
  Text text = {.arena = blanks->arena};
  fill_part(&text, blanks, model_count, file->bytes);
  return text_string(&text);
}

typedef struct {
  const char *group; // "INPUTS", "TARGETS" or "OUTPUTS"
  const char *c_name, *fortran_name;
  const Node *node;
  bool is_fixed; // one value serves all rows
  int place;     // among the model's columns and then its outputs
} Parameter;

static bool has_rows(Parameter parameter) {
  return parameter.node->batched && !parameter.is_fixed;
}

static void add_shapes(Table *blanks, Parameter parameter, const char *c_type) {
  Text *c = named(blanks, "C_", "SHAPES"), *fortran = named(blanks, "FORTRAN_", "SHAPES");
  const Shape *shape = parameter.node->shape;
  bool batched = has_rows(parameter);
  text_add(c, " *   %s %s[%s]", c_type, parameter.c_name, batched ? "rows" : "1");
  text_add(fortran, "!   %s(", parameter.fortran_name);
  for (int axis = 0; axis < shape->rank; axis++) {
    text_add(c, "[%" PRId64 "]", shape->extents[axis]);
    text_add(fortran, "%" PRId64 ", ", shape->extents[shape->rank - 1 - axis]);
  }
  text_add(c, "\n");
  text_add(fortran, "%s), which C calls %s\n", batched ? "rows" : "1", parameter.c_name);
}

// In C and in Fortran.
static const char *const TYPE_NAMES[][2] = {[NUMBER_F32] = {"float", "real(c_float)"},
                                            [NUMBER_F64] = {"double", "real(c_double)"},
                                            [NUMBER_I32] = {"int32_t", "integer(c_int32_t)"},
                                            [NUMBER_U8] = {"uint8_t", "integer(c_int8_t)"}};

// An array of any rank is taken, and its shape is checked at the call. An output is `inout`, since
// rows past those asked for keep their values.
static void add_fortran_array(Table *blanks, Parameter parameter, const char *type,
                              bool is_output) {
  const char *group = parameter.group, *name = parameter.fortran_name;
  const Shape *shape = parameter.node->shape;
  text_add(named(blanks, "FORTRAN_", group), ", &\n        %s", name);
  text_add(named(blanks, "PASS_", group), ", &\n        c_loc(%s)", name);
  text_add(named(blanks, "POINT_TO_", group), "\n      type(c_ptr), value :: %s", name);
  text_add(named(blanks, "DECLARE_", group), "\n    %s, intent(%s), contiguous, target :: %s(..)",
           type, is_output ? "inout" : "in", name);
  Text *check = named(blanks, "CHECK_", group);
  text_add(check, "\n    if (.not. fits(model, \"%s\", shape(%s, c_int64_t), [integer ::", name,
           name);
  for (int axis = shape->rank - 1; axis >= 0; axis--)
    text_add(check, " %" PRId64 "%s", shape->extents[axis], axis ? "," : "");
  text_add(check, "], %s)) return", has_rows(parameter) ? "rows" : "1");
}

static void add_parameter(Table *blanks, NumberType real, Parameter parameter) {
  const char *const *type = TYPE_NAMES[number_type_for(parameter.node->type, real)];
  const char *group = parameter.group;
  bool is_output = strcmp(group, "OUTPUTS") == 0;
  add_shapes(blanks, parameter, type[0]);
  int place = parameter.place;
  text_add(named(blanks, "IR_", group), ", ptr %%array%d", place);
  text_add(named(blanks, "STORE_", group),
           "\n  %%place%d = getelementptr ptr, ptr %%arrays, i64 %d"
           "\n  store ptr %%array%d, ptr %%place%d",
           place, place, place, place);
  text_add(named(blanks, "C_", group), ", %s%s *%s", is_output ? "" : "const ", type[0],
           parameter.c_name);
  add_fortran_array(blanks, parameter, type[1], is_output);
}

// Inputs keep their names behind a prefix, which no keyword has. Fortran ignores case, so it
// counts.
static void add_parameters(Table *blanks, const Model *model, int number) {
  Arena *arena = blanks->arena;
  NumberType real = model->real;
  TfccSignature signature = model_signature(model, number);
  text_add(named(blanks, "", "COLUMN_COUNT"), "%d", signature.column_count);
  int targets = 0;
  for (int i = 0; i < signature.column_count; i++) {
    const Column *column = &model->module.columns.items[signature.first_column + i];
    if (number && column->is_target) continue;
    const char *name = column->is_target ? arena_format(arena, "target%d", ++targets)
                                         : arena_format(arena, "input%d", i + 1);
    const char *c_name = column->is_target ? name : arena_format(arena, "in_%s", column->name);
    add_parameter(blanks, real,
                  (Parameter){column->is_target ? "TARGETS" : "INPUTS", c_name, name, column->node,
                              column->field.window == WINDOW_FIXED, i});
  }
  const Entry *predict = model_entry(arena, model, number, ENTRY_PREDICT);
  text_add(named(blanks, "", "ARRAY_COUNT"), "%d", signature.column_count + predict->outputs.count);
  for (int i = 0; i < predict->outputs.count; i++) {
    const char *name = arena_format(arena, "output%d", i + 1);
    add_parameter(blanks, real,
                  (Parameter){"OUTPUTS", name, name, predict->outputs.items[i].value, false,
                              signature.column_count + i});
  }
}

enum {
  FORTRAN_LONGEST_WORD = 63,
  FORTRAN_LONGEST_NAME = FORTRAN_LONGEST_WORD - (sizeof "_load_weights" - 1),
  FORTRAN_LONGEST_LINE = 132
};

// Fortran's names start with a letter, and have a limit.
static const char *fortran_name(Arena *arena, const char *name) {
  const char *usable = isalpha((unsigned char)*name) ? name : arena_format(arena, "model%s", name);
  return arena_format(arena, "%.*s", FORTRAN_LONGEST_NAME, usable);
}

// With an ampersand on both sides, a line may break anywhere, even inside a word.
static const char *fold_fortran(Arena *arena, const char *source) {
  Text text = {.arena = arena};
  while (*source) {
    int length = (int)strcspn(source, "\n"), room = FORTRAN_LONGEST_LINE / 2;
    bool is_comment = source[strspn(source, " ")] == '!';
    for (; length > FORTRAN_LONGEST_LINE - 1; source += room, length -= room)
      text_add(&text, "%.*s%s", room, source, is_comment ? "\n!" : "&\n&");
    text_add(&text, "%.*s\n", length, source);
    source += length + (source[length] == '\n');
  }
  return text_string(&text);
}

const char *prediction_call(Arena *arena, const Model *model, int number) {
  return number ? arena_format(arena, "predict_%s", model_signature(model, number).name)
                : "predict";
}

static Table blanks_of(Arena *arena, const Model *model, int number) {
  Table blanks = {.arena = arena};
  const char *in_fortran = fortran_name(arena, model->name);
  const char *call = prediction_call(arena, model, number);
  text_add(named(&blanks, "", "NAME"), "%s", model->name);
  text_add(named(&blanks, "", "NUMBER"), "%d", number);
  text_add(named(&blanks, "", "PREDICT"), "%s", call);
  text_add(named(&blanks, "FORTRAN_", "NAME"), "%s", in_fortran);
  if (strlen(in_fortran) + strlen(call) >= FORTRAN_LONGEST_WORD)
    call = arena_format(arena, "predict_%d", number + 1);
  text_add(named(&blanks, "FORTRAN_", "PREDICT"), "%s_%s", in_fortran, call);
  if (number)
    text_add(named(&blanks, "C_", "SHAPES"), " * For %s_%s:\n", model->name,
             prediction_call(arena, model, number));
  if (number) text_add(named(&blanks, "FORTRAN_", "SHAPES"), "! For %s_%s:\n", in_fortran, call);
  text_add(named(&blanks, "", "VERSION"), TFCC_VERSION);
  text_add(named(&blanks, "C_", "REAL"), "%s", TYPE_NAMES[model->real][0]);
  text_add(named(&blanks, "FORTRAN_", "REAL"), "%s", TYPE_NAMES[model->real][1]);
  text_add(named(&blanks, "", "WIDEN"), "%s", model->real == NUMBER_F64 ? "bitcast" : "fpext");
  add_parameters(&blanks, model, number);
  return blanks;
}

Bindings write_bindings(Arena *arena, const Model *model) {
  const char *in_fortran = fortran_name(arena, model->name);
  if (strcmp(in_fortran, model->name) != 0)
    fprintf(stderr, "note: the name %s does not suit Fortran, where the module is %s_library\n",
            model->name, in_fortran);
  int count = model->further_models.count + 1;
  Table *blanks = NEW_ARRAY(arena, Table, count);
  for (int i = 0; i < count; i++) blanks[i] = blanks_of(arena, model, i);
  return (Bindings){.header = fill(blanks, count, "library.h.in"),
                    .fortran = fold_fortran(arena, fill(blanks, count, "library.f90.in")),
                    .glue = fill(blanks, count, "library.ll.in")};
}
