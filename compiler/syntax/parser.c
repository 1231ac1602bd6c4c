// The grammar of declarations and statements.
#include "compiler/syntax/parser.h"

#include "compiler/syntax/cursor.h"

// Words that begin a statement in other languages.
static const struct {
  const char *word, *help;
} foreign[] = {
    {"return", "a block's value is its last expression: leave `return` out"},
    {"elif", "write `else if`"},
    {"while", "loop with `for i in range(n)`, or over a tensor with `scan`"},
    {"assert", "write `check condition, \"message\"`"},
    {"let", "write `name = value`"},
    {"var", "write `name = value`"},
    {"def", "defs stand at the top level; to capture a value, name it in a call, as in `f(w = w)`"},
    {"const", "declarations stand at the top level; is a `}` missing above?"},
    {"option", "declarations stand at the top level; is a `}` missing above?"},
    {"import", "declarations stand at the top level; is a `}` missing above?"},
    {"model", "declarations stand at the top level; is a `}` missing above?"},
    {"train", "declarations stand at the top level; is a `}` missing above?"},
};

// What begins a line is on that line, whatever stands before.
static void begin_line(Parser *parser) {
  parser->token.starts_line = false;
}

static void parse_target(Parser *parser, SyntaxStatement *statement) {
  if (!at(parser, TOKEN_NAME)) expected(parser, "a name");
  Token name = advance(parser);
  if (token_is(name, "training"))
    SYNTAX_ERROR(parser, name.span,
                 "`training` cannot be bound\nhelp: set it for one call: `f(x, training = true)`");
  int local = local_at(parser, name.span);
  parser->declaration->locals.items[local].is_bound = true;
  PUSH(parser->arena, statement->targets, local);
}

// targets = name {"," name}
static void parse_targets(Parser *parser, SyntaxStatement *statement) {
  do parse_target(parser, statement);
  while (accept(parser, TOKEN_COMMA));
}

static SyntaxStatementKind statement_ahead(const Parser *parser) {
  Token first = parser->token;
  if (first.kind == TOKEN_FOR) return SYNTAX_FOR;
  if (first.kind != TOKEN_NAME) return SYNTAX_EXPRESSION;
  Token second = peek(parser);
  if (second.starts_line || second.kind == TOKEN_CLOSE_BRACE) return SYNTAX_EXPRESSION;
  if (second.kind == TOKEN_ASSIGN || second.kind == TOKEN_COMMA) return SYNTAX_ASSIGN;
  if (token_is(first, "check")) return SYNTAX_CHECK;
  if (second.kind != TOKEN_NAME) return SYNTAX_EXPRESSION;
  if (token_is(first, "param")) return SYNTAX_PARAM;
  if (token_is(first, "state")) return SYNTAX_STATE;
  return token_is(first, "update") ? SYNTAX_UPDATE : SYNTAX_EXPRESSION;
}

// statement = expression | targets "=" expression | ("param" | "state" | "update") name "="
//   expression | "for" targets "in" expression block | "check" expression "," expression
static SyntaxStatement parse_statement(Parser *parser) {
  SyntaxStatement statement = {.kind = statement_ahead(parser), .span = parser->token.span};
  switch (statement.kind) {
  case SYNTAX_EXPRESSION: break;
  case SYNTAX_CHECK: advance(parser); break;
  case SYNTAX_ASSIGN:
    parse_targets(parser, &statement);
    expect(parser, TOKEN_ASSIGN);
    break;
  case SYNTAX_PARAM:
  case SYNTAX_STATE:
  case SYNTAX_UPDATE:
    parser->declaration->holds_variables |= statement.kind != SYNTAX_UPDATE;
    advance(parser);
    parse_target(parser, &statement);
    expect(parser, TOKEN_ASSIGN);
    break;
  case SYNTAX_FOR:
    advance(parser);
    parse_targets(parser, &statement);
    expect(parser, TOKEN_IN);
    break;
  }
  statement.value = parse_expression(parser);
  if (statement.kind == SYNTAX_CHECK) {
    if (!accept(parser, TOKEN_COMMA)) expected(parser, "`,` and a message");
    begin_line(parser);
    statement.message = parse_expression(parser);
  }
  statement.span = span_through(statement.span, parser->previous);
  if (statement.kind == SYNTAX_FOR) statement.body = parse_block(parser);
  return statement;
}

static void end_statement(const Parser *parser, Token first, const SyntaxStatement *statement) {
  TokenKind next = parser->token.kind;
  if (parser->token.starts_line || next == TOKEN_CLOSE_BRACE || next == TOKEN_END) return;
  Token last = {.span = statement->span};
  for (int i = 0; i < COUNT_OF(foreign); i++) {
    bool is_first = token_is(last, foreign[i].word);
    if (is_first || token_is(parser->token, foreign[i].word))
      SYNTAX_ERROR(parser, is_first ? first.span : parser->token.span,
                   "`%s` cannot stand here\nhelp: %s", foreign[i].word, foreign[i].help);
  }
  if (next == TOKEN_ASSIGN)
    SYNTAX_ERROR(parser, statement->span,
                 "only names can be assigned to\nhelp: tensors do not change in place: make a new "
                 "one with `where` or `concatenate`");
  expected(parser, "the end of the line");
}

// A call or an `if` may give none, which only evaluation can tell.
static void refuse_unused(const Parser *parser, const SyntaxStatement *statement) {
  const Expression *value = statement->value;
  if (statement->kind != SYNTAX_EXPRESSION || value->kind == EXPRESSION_CALL ||
      value->kind == EXPRESSION_IF ||
      (value->kind == EXPRESSION_CHAIN && value->chain.links.items[0].op == TOKEN_PIPE))
    return;
  SYNTAX_ERROR(parser, statement->span, UNUSED_VALUE);
}

// block = "{" {statement newline} "}"
SyntaxBlock parse_block(Parser *parser) {
  SyntaxBlock block = {0};
  OpenBracket group = open_group(parser, TOKEN_OPEN_BRACE);
  while (group_goes_on(parser, group)) {
    begin_line(parser);
    Token first = parser->token;
    if (block.count && first.kind >= TOKEN_EQUAL && first.kind <= TOKEN_MATMUL &&
        first.kind != TOKEN_MINUS)
      SYNTAX_ERROR(parser, first.span,
                   "a line cannot start with `%s`\nhelp: move it to the end of the line above",
                   token_spelling(first.kind));
    SyntaxStatement statement = parse_statement(parser);
    end_statement(parser, first, &statement);
    if (block.count) refuse_unused(parser, &block.items[block.count - 1]);
    PUSH(parser->arena, block, statement);
  }
  close_group(parser, group);
  return block;
}

// type = ("f32" | "i32" | "u8") ["[" expression {"," expression} "]"] | "date" | field "(" ... ")"
static void parse_type(Parser *parser, Binding *input) {
  static const char *const words[] = {"f32",   "i32",      "u8",   "past",   "future",
                                      "fixed", "category", "date", "picture"};
  if (!accept(parser, TOKEN_COLON)) expected(parser, "`:` and a type such as `f32[8]`");
  bool is_known = false;
  for (int i = 0; i < COUNT_OF(words); i++) is_known |= token_is(parser->token, words[i]);
  if (!is_known)
    expected(parser, "one of the types `f32`, `i32` and `u8`, or a field such as `category(3)`");
  input->value = parse_expression(parser);
  if (!token_is(parser->token, "from") || peek(parser).kind == TOKEN_COLON) return;
  advance(parser);
  input->from = parse_expression(parser);
}

// parameters = "(" {name ["=" expression] ","} ")"
// inputs = "(" {name ":" type ["from" expression] ","} ")"
static void parse_parameters(Parser *parser, Declaration *declaration) {
  OpenBracket group = open_group(parser, TOKEN_OPEN_PAREN);
  for (; group_goes_on(parser, group); end_item(parser, group)) {
    Binding parameter = {.span = parser->token.span};
    if (declaration->bindings.count == MAX_ARGUMENTS)
      SYNTAX_ERROR(parser, parameter.span, "parameters and inputs are past the limit of 1,000");
    parameter.name = expect_name(parser);
    int local = local_at(parser, parameter.span);
    if (declaration->locals.items[local].is_bound)
      SYNTAX_ERROR(parser, parameter.span, "`%s` is declared twice", parameter.name);
    declaration->locals.items[local].is_bound = true;
    parameter.local = local;
    if (declaration->kind != DECLARATION_DEF)
      parse_type(parser, &parameter);
    else if (accept(parser, TOKEN_ASSIGN))
      parameter.value = parse_expression(parser);
    PUSH(parser->arena, declaration->bindings, parameter);
  }
  close_group(parser, group);
}

// train = "train" [name] "{" {name "=" expression [","]} "}"
static void parse_train(Parser *parser, Declaration *train) {
  OpenBracket group = open_group(parser, TOKEN_OPEN_BRACE);
  while (group_goes_on(parser, group)) {
    begin_line(parser);
    Binding key = {.span = parser->token.span};
    key.name = expect_name(parser);
    expect(parser, TOKEN_ASSIGN);
    key.value = parse_expression(parser);
    accept(parser, TOKEN_COMMA);
    PUSH(parser->arena, train->bindings, key);
  }
  close_group(parser, group);
}

static DeclarationKind parse_declaration_word(Parser *parser) {
  static const char *const words[] = {
      [DECLARATION_DEF] = "def",     [DECLARATION_CONST] = "const", [DECLARATION_OPTION] = "option",
      [DECLARATION_MODEL] = "model", [DECLARATION_TRAIN] = "train", [DECLARATION_IMPORT] = "import",
  };
  begin_line(parser);
  if (token_is(parser->token, "data") && peek(parser).kind != TOKEN_ASSIGN) {
    advance(parser);
    return DECLARATION_DATA;
  }
  for (int kind = 0; kind < COUNT_OF(words); kind++) {
    if (!token_is(parser->token, words[kind])) continue;
    advance(parser);
    return (DeclarationKind)kind;
  }
  Span span = parser->token.span;
  if (!at(parser, TOKEN_NAME)) expected(parser, "a declaration");
  Suggestion suggestion = {.wanted = expect_name(parser)};
  for (int kind = 0; kind < COUNT_OF(words); kind++) suggestion_offer(&suggestion, words[kind]);
  SYNTAX_ERROR(
      parser, span,
      "expected `model`, `train`, `data`, `def`, `const`, `option` or `import`, found `%s`%s",
      suggestion.wanted,
      at(parser, TOKEN_ASSIGN) ? "\nhelp: put `const` before it"
                               : suggestion_text(parser->arena, &suggestion));
}

// declaration = "model" name inputs block | "def" name parameters block | train
//   | ("const" | "option") name "=" expression | "import" string | "data" inputs block
static void parse_declaration(Parser *parser, Declaration *declaration) {
  declaration->kind = parse_declaration_word(parser);
  if (declaration->kind == DECLARATION_TRAIN) {
    if (at(parser, TOKEN_NAME)) declaration->name = expect_name(parser);
    declaration->span = parser->previous;
    parse_train(parser, declaration);
    return;
  }
  if (declaration->kind == DECLARATION_DATA) {
    declaration->name = "data";
    declaration->span = parser->previous;
    parse_parameters(parser, declaration);
    declaration->body = parse_block(parser);
    return;
  }
  declaration->span = parser->token.span;
  if (declaration->kind == DECLARATION_IMPORT) {
    if (!at(parser, TOKEN_STRING)) expected(parser, "a file name in double quotes");
    declaration->name = advance(parser).string;
    return;
  }
  declaration->name = expect_name(parser);
  bool has_block = declaration->kind == DECLARATION_DEF || declaration->kind == DECLARATION_MODEL;
  if (has_block) parse_parameters(parser, declaration);
  declaration->is_native =
      parser->lexer.source->is_library && !at(parser, has_block ? TOKEN_OPEN_BRACE : TOKEN_ASSIGN);
  if (declaration->is_native) return;
  if (has_block) {
    declaration->body = parse_block(parser);
  } else {
    expect(parser, TOKEN_ASSIGN);
    declaration->value = parse_expression(parser);
  }
}

static Parser start(Diagnostics *diagnostics, const Source *source) {
  Parser parser = {.arena = diagnostics->arena, .lexer = lexer_start(diagnostics, source)};
  advance(&parser);
  parser.previous = parser.token.span;
  return parser;
}

static void enter(Parser *parser, Declaration *declaration) {
  parser->declaration = declaration;
  parser->locals = (Table){.arena = parser->arena};
}

// file = {declaration}
void parse_file(Diagnostics *diagnostics, const Source *source, Unit *unit) {
  Parser parser = start(diagnostics, source);
  while (parser.token.kind != TOKEN_END) {
    enter(&parser, NEW(parser.arena, Declaration));
    parser.declaration->unit = unit;
    parse_declaration(&parser, parser.declaration);
    PUSH(parser.arena, unit->declarations, parser.declaration);
  }
}

void parse_value(Diagnostics *diagnostics, const Source *source, Declaration *constant) {
  Parser parser = start(diagnostics, source);
  constant->locals.count = 0;
  enter(&parser, constant);
  constant->value = parse_expression(&parser);
  if (parser.token.kind != TOKEN_END) expected(&parser, "the end of the value");
}
