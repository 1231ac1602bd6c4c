#include "compiler/evaluate/scope.h"

#include "compiler/evaluate/convert.h"

#include <ctype.h>
#include <string.h>

enum { MAX_NAME_BYTES = 1000 };

Scope scope_root(Evaluator *evaluator, const char *path) {
  return (Scope){.path = path, .opening = ++evaluator->openings, .children = {evaluator->arena}};
}

const char *numbered_name(Arena *arena, const char *name, int number) {
  return number ? arena_format(arena, "%s_%d", name, number) : name;
}

// A scope's table counts the calls of each def under "def()", and each name's uses of either kind.
static void claim_name(Evaluator *evaluator, Scope *scope) {
  Arena *arena = evaluator->arena;
  Table *siblings = &scope->parent->children;
  if (scope->is_automatic) {
    int number = count_up(siblings, arena_format(arena, "%s()", scope->name));
    scope->name = numbered_name(arena, scope->name, number);
  }
  int earlier = count_up(siblings, scope->name);
  int given = scope->is_automatic ? 0 : count_up(siblings, arena_format(arena, "/%s", scope->name));
  if (earlier != given) {
    evaluator->at = scope->call;
    fail(evaluator,
         "the name `%s%s` clashes with an automatic name\n"
         "help: choose a name that is not a def's, with or without a number",
         scope->parent->path, scope->name);
  }
  scope->is_repeat = earlier > 0 || scope->parent->is_repeat;
}

void scope_open(Evaluator *evaluator, Scope *scope) {
  if (scope->path) return;
  scope_open(evaluator, scope->parent);
  claim_name(evaluator, scope);
  bool is_models = evaluator->in_data_block && !scope->parent->parent &&
                   has_learnt(evaluator, LESSON_MODELS_SCOPE, lesson_subject(scope->name), 0);
  scope->path =
      arena_format(evaluator->arena, "%s%s/", is_models ? "" : scope->parent->path, scope->name);
  spend(evaluator, 100 + (int64_t)strlen(scope->path));
  scope->opening = ++evaluator->openings;
  scope->children.arena = evaluator->arena;
}

Scope scope_reopened(Evaluator *evaluator, Scope *scope) {
  scope_open(evaluator, scope);
  Scope again = *scope;
  again.is_repeat |= count_up(&scope->children, "/") > 0;
  again.opening = ++evaluator->openings;
  again.children = (Table){.arena = evaluator->arena};
  return again;
}

const char *scope_path(Evaluator *evaluator, const char *name) {
  Scope *scope = evaluator->frame->scope;
  if (!scope)
    fail(evaluator, "a const cannot hold weights\nhelp: make it a `def`, and call it in the model");
  scope_open(evaluator, scope);
  spend(evaluator, (int64_t)strlen(scope->path));
  return arena_format(evaluator->arena, "%s%s", scope->path, name);
}

const char *scope_name_from(Evaluator *evaluator, Value name) {
  if (name.kind == VALUE_UNSET || is_none(name)) return NULL;
  const char *text = to_string(evaluator, name, "`name`");
  for (const char *c = text; *c; c++)
    if (*c == '/' || iscntrl((unsigned char)*c) || c - text == MAX_NAME_BYTES)
      fail(evaluator, "a name cannot hold `/` or a control character, or be longer than %d bytes",
           MAX_NAME_BYTES);
  return text;
}
