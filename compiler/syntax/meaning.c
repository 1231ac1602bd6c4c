#include "compiler/syntax/meaning.h"

#include <inttypes.h>
#include <string.h>

// Trees are spelled out as words, never as enum values, which a later release may renumber.
typedef struct {
  Arena *arena;
  const Program *program;
  const Declaration *declaration;
  uint64_t hash;
  bool *reached; // by id
  LIST(const Declaration *) pending;
} Hasher;

static const uint64_t fnv_basis = 0xCBF29CE484222325U;
static const uint64_t fnv_prime = 0x100000001B3U;

static void add_block(Hasher *hasher, SyntaxBlock block);

static void add_word(Hasher *hasher, const char *word) {
  do hasher->hash = (hasher->hash ^ (unsigned char)*word) * fnv_prime;
  while (*word++);
}

static void reach(Hasher *hasher, const Declaration *declaration) {
  if (!declaration || declaration->unit == hasher->program->library ||
      hasher->reached[declaration->id])
    return;
  hasher->reached[declaration->id] = true;
  PUSH(hasher->arena, hasher->pending, declaration);
}

static void add_literal(Hasher *hasher, const Token *token) {
  char number[40];
  if (token->kind == TOKEN_STRING) { // it may name a function
    add_word(hasher, "string");
    add_word(hasher, token->string);
    reach(hasher, program_find(hasher->program, hasher->declaration->unit, token->string));
  } else if (token->kind == TOKEN_INTEGER) {
    snprintf(number, sizeof number, "%" PRId64, token->integer);
    add_word(hasher, number);
  } else if (token->kind == TOKEN_FLOAT) {
    snprintf(number, sizeof number, "%.16e", token->number);
    add_word(hasher, number);
  } else {
    add_word(hasher, token_spelling(token->kind));
  }
}

static void add_expr(Hasher *hasher, const Expression *expr);

static void add_exprs(Hasher *hasher, const char *word, const Expression *const *exprs, int count) {
  add_word(hasher, word);
  for (int i = 0; i < count; i++) add_expr(hasher, exprs[i]);
}

static void add_binding(Hasher *hasher, Binding binding) {
  add_word(hasher, binding.name ? binding.name : "");
  add_expr(hasher, binding.value);
  if (binding.from) add_exprs(hasher, "from", &binding.from, 1);
}

static void add_link(Hasher *hasher, Link link) {
  add_word(hasher, token_spelling(link.op));
  add_expr(hasher, link.operand);
}

static void add_contents(Hasher *hasher, const Expression *expr) {
  switch (expr->kind) {
  case EXPRESSION_LITERAL: add_literal(hasher, expr->literal); break;
  case EXPRESSION_NAME:
    add_word(hasher, hasher->declaration->locals.items[expr->local].name);
    reach(hasher, hasher->declaration->locals.items[expr->local].global);
    break;
  case EXPRESSION_LIST: add_exprs(hasher, "[", expr->items.items, expr->items.count); break;
  case EXPRESSION_UNARY: add_link(hasher, expr->unary); break;
  case EXPRESSION_CHAIN:
    add_expr(hasher, expr->chain.first);
    for (int i = 0; i < expr->chain.links.count; i++) add_link(hasher, expr->chain.links.items[i]);
    break;
  case EXPRESSION_CALL:
    add_exprs(hasher, "call", &expr->call.callee, 1);
    for (int i = 0; i < expr->call.arguments.count; i++)
      add_binding(hasher, expr->call.arguments.items[i]);
    break;
  case EXPRESSION_INDEX:
    add_expr(hasher, expr->index.base);
    add_exprs(hasher, "[", expr->index.subscripts.items, expr->index.subscripts.count);
    break;
  case EXPRESSION_SLICE: add_exprs(hasher, ":", expr->slice, 3); break;
  case EXPRESSION_IF:
    for (int i = 0; i < expr->branches.count; i++) {
      add_exprs(hasher, "if", &expr->branches.items[i].condition, 1);
      add_block(hasher, expr->branches.items[i].body);
    }
    break;
  }
}

static void add_expr(Hasher *hasher, const Expression *expr) {
  add_word(hasher, "(");
  if (expr) add_contents(hasher, expr);
  add_word(hasher, ")");
}

static void add_block(Hasher *hasher, SyntaxBlock block) {
  static const char *const words[] = {
      [SYNTAX_EXPRESSION] = "", [SYNTAX_ASSIGN] = "=",      [SYNTAX_PARAM] = "param",
      [SYNTAX_STATE] = "state", [SYNTAX_UPDATE] = "update", [SYNTAX_FOR] = "for",
      [SYNTAX_CHECK] = "check",
  };
  add_word(hasher, "{");
  for (int i = 0; i < block.count; i++) {
    const SyntaxStatement *statement = &block.items[i];
    add_exprs(hasher, words[statement->kind], &statement->value, 1);
    for (int t = 0; t < statement->targets.count; t++)
      add_word(hasher, hasher->declaration->locals.items[statement->targets.items[t]].name);
    add_block(hasher, statement->body);
  }
  add_word(hasher, "}");
}

static uint64_t hash_declaration(Hasher *hasher, const Declaration *declaration) {
  hasher->declaration = declaration;
  hasher->hash = fnv_basis;
  add_word(hasher, declaration->name);
  if (declaration->kind == DECLARATION_OPTION) return hasher->hash;
  for (int i = 0; i < declaration->bindings.count; i++)
    add_binding(hasher, declaration->bindings.items[i]);
  add_expr(hasher, declaration->value);
  add_block(hasher, declaration->body);
  return hasher->hash;
}

static bool is_default_of_flag(const char *key) {
  static const char *const flags[] = {
      "data", "epochs", "batch_size", "seed", "validation_split", "shuffle", DATA_FLAG_KEYS};
  for (int i = 0; i < COUNT_OF(flags); i++)
    if (strcmp(key, flags[i]) == 0) return true;
  return false;
}

static uint64_t hash_stage(Hasher *hasher, const Declaration *stage) {
  hasher->declaration = stage;
  hasher->hash = fnv_basis;
  bool has_name = stage->name != NULL;
  for (const Declaration *named = stage; named && named->name; named = named->before)
    add_word(hasher, named->name);
  uint64_t start = hasher->hash, sum = has_name ? start : 0;
  for (int i = 0; i < stage->bindings.count; i++) {
    if (is_default_of_flag(stage->bindings.items[i].name)) continue;
    hasher->hash = start;
    add_binding(hasher, stage->bindings.items[i]);
    sum += hasher->hash;
  }
  return sum;
}

static uint64_t hash_reached(Hasher *hasher) {
  uint64_t sum = 0;
  for (int i = 0; i < hasher->pending.count; i++)
    sum += hash_declaration(hasher, hasher->pending.items[i]);
  return sum;
}

static Hasher start_hashing(Arena *arena, const Program *program) {
  return (Hasher){arena, program, .reached = NEW_ARRAY(arena, bool, program->declarations.count)};
}

static uint64_t hash_run(Hasher *hasher) {
  const Unit *main = hasher->program->main;
  uint64_t sum = 0;
  for (int i = 0; i < main->stages.count; i++) sum += hash_stage(hasher, main->stages.items[i]);
  reach(hasher, main->model);
  reach(hasher, main->data);
  return sum + hash_reached(hasher);
}

uint64_t program_meaning(Arena *arena, const Program *program) {
  return hash_run((Hasher[]){start_hashing(arena, program)});
}

const bool *reached_only_by_further_models(Arena *arena, const Program *program) {
  Hasher run = start_hashing(arena, program), further = start_hashing(arena, program);
  hash_run(&run);
  for (int i = 1; i < program->main->models.count; i++)
    reach(&further, program->main->models.items[i]);
  hash_reached(&further);
  for (int id = 0; id < program->declarations.count; id++) further.reached[id] &= !run.reached[id];
  return further.reached;
}

// By id: the declarations that the model reads, or that the types of its inputs do.
static const bool *reached_by_model(Arena *arena, const Program *program, bool only_inputs) {
  const Declaration *model = program->main->model;
  Hasher hasher = start_hashing(arena, program);
  hasher.declaration = model;
  for (int i = 0; i < model->bindings.count; i++) add_binding(&hasher, model->bindings.items[i]);
  const Declaration *data = hasher.declaration = program->main->data;
  for (int i = 0; data && i < data->bindings.count; i++)
    add_binding(&hasher, data->bindings.items[i]);
  if (!only_inputs) reach(&hasher, model);
  if (!only_inputs) reach(&hasher, data);
  hash_reached(&hasher);
  return hasher.reached;
}

static const char *spelling_of(Arena *arena, const Expression *value) {
  if (value->kind == EXPRESSION_LITERAL && value->literal->kind == TOKEN_STRING)
    return value->literal->string;
  Span span = value->span;
  return arena_format(arena, "%.*s", span.end - span.start, span.source->text + span.start);
}

ConstList program_consts(Arena *arena, const Program *program, const Define *defines,
                         int define_count) {
  const bool *in_model = reached_by_model(arena, program, false);
  const bool *in_inputs = reached_by_model(arena, program, true);
  ConstList consts = {0};
  for (int i = 0; i < program->main->visible.count; i++) {
    const Declaration *found = program->main->visible.items[i];
    if (found->kind != DECLARATION_CONST) continue;
    TfccConst constant = {found->name, spelling_of(arena, found->value), NULL, in_model[found->id],
                          .in_inputs = in_inputs[found->id]};
    for (int k = 0; k < define_count; k++)
      if (strcmp(defines[k].name, found->name) == 0) constant.define = defines[k].value;
    PUSH(arena, consts, constant);
  }
  return consts;
}
