#include "compiler/syntax/program.h"

#include "compiler/syntax/habits.h"
#include "compiler/syntax/parser.h"
#include "ir/support/invariant.h"
#include "runtime/support/embedded.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

extern const EmbeddedFile library_files[];

typedef struct {
  Unit unit;
  bool is_complete; // else its imports are still being read
} File;

typedef struct {
  Diagnostics *diagnostics;
  Arena *arena;
  Program program;
  Table files; // by device and inode
  int import_depth;
} Loader;

static const Unit *load_file(Loader *loader, const char *path, const char *text, Span asked_at);

static const Declaration *unit_find(const Unit *unit, const char *name) {
  return table_find(&unit->names, name, strlen(name));
}

const Declaration *program_find(const Program *program, const Unit *unit, const char *name) {
  const Declaration *own = unit_find(unit, name);
  return own ? own : unit_find(program->library, name);
}

void program_offer_names(const Program *program, const Unit *unit, Suggestion *suggestion) {
  for (int i = 0; i < unit->visible.count; i++)
    suggestion_offer(suggestion, unit->visible.items[i]->name);
  if (unit != program->library) program_offer_names(program, program->library, suggestion);
}

int parameter_named(const Declaration *def, const char *name) {
  for (int i = 0; i < def->bindings.count; i++)
    if (strcmp(def->bindings.items[i].name, name) == 0) return i;
  return -1;
}

const Expression *written_key(const Declaration *stage, const char *key) {
  for (int i = 0; stage && i < stage->bindings.count; i++)
    if (strcmp(stage->bindings.items[i].name, key) == 0) return stage->bindings.items[i].value;
  return NULL;
}

const Declaration *stage_with_key(const Declaration *stage, const char *key) {
  while (stage && !written_key(stage, key)) stage = stage->before;
  return stage;
}

// ---- Files ----

// Reads at most one byte past the limit, since a pipe does not tell its size. Returns errno.
static int read_text(Arena *arena, const char *path, size_t size_hint, Source *source) {
  FILE *file = fopen(path, "rb");
  if (!file) return errno;
  size_t length = 0;
  char *text = NULL;
  for (size_t capacity = size_hint + 4096;; capacity *= 4) {
    if (capacity > MAX_SOURCE_BYTES) capacity = (size_t)MAX_SOURCE_BYTES + 1;
    char *larger = NEW_ARRAY(arena, char, capacity + 1);
    if (text) memcpy(larger, text, length);
    text = larger;
    length += fread(text + length, 1, capacity - length, file);
    if (length < capacity || length > MAX_SOURCE_BYTES) break;
  }
  int error = ferror(file) ? errno : 0;
  fclose(file);
  *source = (Source){.path = path, .text = text, .length = (int)length};
  return error;
}

static const Source *read_source(Loader *loader, const char *path, const char *text, size_t size,
                                 Span asked_at) {
  Source *source = NEW(loader->arena, Source);
  *source = (Source){.path = path, .text = text, .length = (int)size};
  int error = text || size > MAX_SOURCE_BYTES ? 0 : read_text(loader->arena, path, size, source);
  if (error) report(loader->diagnostics, asked_at, "cannot read %s: %s", path, strerror(error));
  if (size > MAX_SOURCE_BYTES || source->length > MAX_SOURCE_BYTES)
    report(loader->diagnostics, asked_at, "the source file %s is past the limit of 64 MiB", path);
  return source;
}

static void make_visible(Loader *loader, Unit *unit, const Declaration *declaration, Span at) {
  void **place = table_place(&unit->names, declaration->name, strlen(declaration->name));
  const Declaration *earlier = *place;
  if (earlier == declaration) return;
  if (earlier)
    report(loader->diagnostics, at,
           "`%s` is declared twice\nhelp: rename one of them; the other is at %s",
           declaration->name, span_text(loader->arena, earlier->span));
  *place = loader->program.declarations.items[declaration->id];
  PUSH(loader->arena, unit->visible, declaration);
}

static void import_file(Loader *loader, Unit *unit, const Declaration *import) {
  const char *from = unit->source->path;
  const char *slash = strrchr(from, '/');
  int folder = slash && import->name[0] != '/' ? (int)(slash - from) + 1 : 0;
  if (++loader->import_depth > MAX_NESTING)
    report(loader->diagnostics, import->span, "the nesting of imports is past the limit of %d",
           MAX_NESTING);
  const Unit *other =
      load_file(loader, arena_format(loader->arena, "%.*s%s", folder, from, import->name), NULL,
                import->span);
  loader->import_depth--;
  for (int i = 0; i < other->visible.count; i++)
    if (other->visible.items[i]->kind != DECLARATION_OPTION)
      make_visible(loader, unit, other->visible.items[i], import->span);
}

static void set_data_block(Loader *loader, Unit *unit, Declaration *data) {
  if (unit->data)
    report(loader->diagnostics, data->span,
           "a file has only one data block\nhelp: remove one of them; the other is at %s",
           span_text(loader->arena, unit->data->span));
  unit->data = data;
}

// Models and stages are told apart by their names.
static void add_named(Loader *loader, DeclarationList *list, Declaration *declaration) {
  if (list->count == MAX_ARGUMENTS)
    report(loader->diagnostics, declaration->span, "models and stages are past the limit of 1,000");
  for (int i = 0; i < list->count; i++) {
    const Declaration *other = declaration->before = list->items[i];
    if (!other->name || !declaration->name)
      report(loader->diagnostics, declaration->span,
             "a file has only one train block, unless each has a name\nhelp: make them stages, as "
             "in `train head { ... }`, or remove one; the other is at %s",
             span_text(loader->arena, other->span));
    if (strcmp(other->name, declaration->name) == 0)
      report(loader->diagnostics, declaration->span,
             "`%s` is declared twice\nhelp: rename one of them; the other is at %s", other->name,
             span_text(loader->arena, other->span));
  }
  PUSH(loader->arena, *list, declaration);
}

static void declare_all(Loader *loader, Unit *unit) {
  unit->names.arena = loader->arena;
  for (int i = 0; i < unit->declarations.count; i++) {
    Declaration *declaration = unit->declarations.items[i];
    declaration->id = loader->program.declarations.count;
    PUSH(loader->arena, loader->program.declarations, declaration);
    switch (declaration->kind) {
    case DECLARATION_IMPORT: import_file(loader, unit, declaration); break;
    case DECLARATION_MODEL:
      add_named(loader, &unit->models, declaration);
      unit->model = unit->models.items[0];
      break;
    case DECLARATION_TRAIN: add_named(loader, &unit->stages, declaration); break;
    case DECLARATION_DATA: set_data_block(loader, unit, declaration); break;
    case DECLARATION_DEF:
    case DECLARATION_CONST:
    case DECLARATION_OPTION: make_visible(loader, unit, declaration, declaration->span); break;
    }
  }
}

static const Unit *load_file(Loader *loader, const char *path, const char *text, Span asked_at) {
  struct stat status = {.st_size = text ? (off_t)strlen(text) : 0};
  if (!text && stat(path, &status) != 0)
    report(loader->diagnostics, asked_at, "cannot read %s: %s", path, strerror(errno));
  uint64_t identity[] = {status.st_dev, status.st_ino};
  File *file = table_find(&loader->files, identity, sizeof identity);
  if (file && !file->is_complete)
    report(loader->diagnostics, asked_at,
           "the imports form a cycle through %s\nhelp: move what both files need into a third",
           path);
  if (file) return &file->unit;

  file = NEW(loader->arena, File);
  *table_place(&loader->files, identity, sizeof identity) = file;
  if (!loader->program.main) loader->program.main = &file->unit;
  file->unit.source = read_source(loader, path, text, (size_t)status.st_size, asked_at);
  parse_file(loader->diagnostics, file->unit.source, &file->unit);
  declare_all(loader, &file->unit);
  file->is_complete = true;
  return &file->unit;
}

static void load_library(Loader *loader) {
  Unit *library = loader->program.library = NEW(loader->arena, Unit);
  for (const EmbeddedFile *file = library_files; file->name; file++) {
    Source source = {file->name, file->bytes, (int)(file->end - file->bytes), true};
    parse_file(loader->diagnostics, arena_copy(loader->arena, &source, sizeof source), library);
  }
  declare_all(loader, library);
}

const Unit *library_load(Arena *arena) {
  Diagnostics diagnostics = {.arena = arena, .out = stderr};
  if (setjmp(diagnostics.failed)) abort(); // the library is part of tfcc
  Loader loader = {.diagnostics = &diagnostics, .arena = arena};
  load_library(&loader);
  return loader.program.library;
}

// ---- -D ----

static bool is_string(const Expression *expr) {
  return expr->kind == EXPRESSION_LITERAL && expr->literal->kind == TOKEN_STRING;
}

// The shell takes the quotes from `-D padding="same"`, so a const that holds a string gets a
// string.
static void override(Loader *loader, Declaration *constant, const char *text) {
  Source *source = NEW(loader->arena, Source);
  *source = (Source){arena_format(loader->arena, "-D %s", constant->name), text, (int)strlen(text),
                     false};
  if (!is_string(constant->value) || text[0] == '"' || strcmp(text, "none") == 0) {
    parse_value(loader->diagnostics, source, constant);
    return;
  }
  Span span = {source, 0, source->length, 1, 1};
  Token token = {.kind = TOKEN_STRING, .span = span, .string = text};
  Expression value = {EXPRESSION_LITERAL, .span = span,
                      .literal = arena_copy(loader->arena, &token, sizeof token)};
  constant->value = arena_copy(loader->arena, &value, sizeof value);
}

static void apply_define(Loader *loader, Define define) {
  const Unit *main = loader->program.main;
  INVARIANT(main && loader->program.declarations.items);
  const Declaration *found = unit_find(main, define.name);
  if (found && found->kind == DECLARATION_CONST) {
    override(loader, loader->program.declarations.items[found->id], define.value);
    return;
  }
  if (found && found->kind == DECLARATION_OPTION)
    report(loader->diagnostics, found->span,
           "-D %s: this is an option, not a const\nhelp: give `--%s %s` to the generated program",
           define.name, define.name, define.value);
  Suggestion suggestion = {.wanted = define.name};
  for (int i = 0; i < main->visible.count; i++)
    if (main->visible.items[i]->kind == DECLARATION_CONST)
      suggestion_offer(&suggestion, main->visible.items[i]->name);
  report(loader->diagnostics, (Span){0}, "-D %s: %s has no const of that name%s", define.name,
         main->source->path, suggestion_text(loader->arena, &suggestion));
}

// ---- Names ----

static bool is_input(const Unit *unit, const char *name) {
  for (int i = 0; unit->model && i < unit->model->bindings.count; i++)
    if (strcmp(unit->model->bindings.items[i].name, name) == 0) return true;
  return false;
}

static _Noreturn void unknown_name(Loader *loader, const Declaration *owner, const Local *local) {
  static const char *const literals[] = {"true", "false", "none"};
  DeclarationList stages = loader->program.main->stages;
  if (stages.count && stage_with_key(stages.items[stages.count - 1], local->name))
    report(loader->diagnostics, local->first_use,
           "unknown name `%s`\nhelp: a train key is no name, since a flag may change it; declare "
           "`const %s` and use that in both places",
           local->name, local->name);
  Suggestion suggestion = {.wanted = local->name};
  for (int i = 0; i < owner->locals.count; i++)
    if (owner->locals.items[i].is_bound) suggestion_offer(&suggestion, owner->locals.items[i].name);
  for (int i = 0; i < COUNT_OF(literals); i++) suggestion_offer(&suggestion, literals[i]);
  program_offer_names(&loader->program, owner->unit, &suggestion);
  const char *help = suggestion.best ? suggestion_text(loader->arena, &suggestion)
                                     : "\nhelp: bind it first, or declare it with `def` or `const`";
  if (help_for_habit(local->name)) help = help_for_habit(local->name);
  report(loader->diagnostics, local->first_use, "unknown name `%s`%s", local->name, help);
}

static void resolve_names(Loader *loader, Declaration *declaration) {
  for (int i = 0; i < declaration->locals.count; i++) {
    Local *local = &declaration->locals.items[i];
    local->global = program_find(&loader->program, declaration->unit, local->name);
    if (declaration->kind == DECLARATION_TRAIN && is_input(declaration->unit, local->name))
      local->is_bound = true;
    if (!local->global && !local->is_bound) unknown_name(loader, declaration, local);
  }
}

Program program_load(Diagnostics *diagnostics, const char *path, const char *text,
                     const Define *defines, int define_count) {
  Loader loader = {diagnostics, diagnostics->arena, .files = {.arena = diagnostics->arena}};
  load_library(&loader);
  const Unit *main = load_file(&loader, path, text, (Span){0});
  for (int i = 0; i < define_count; i++) apply_define(&loader, defines[i]);
  for (int i = 0; i < loader.program.declarations.count; i++)
    resolve_names(&loader, loader.program.declarations.items[i]);
  if (!main->model) {
    Lexer start = lexer_start(diagnostics, main->source);
    report(diagnostics, (Span){main->source, start.position, start.position, 1, 1},
           "the file has no model\nhelp: add one, as in `model NAME(x: f32[8]) { dense(x, 1) }`");
  }
  return loader.program;
}
