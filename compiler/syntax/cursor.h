// The parser's place in the tokens, shared by the rules for statements and for expressions.
#pragma once

#include "compiler/syntax/tree.h"

typedef struct {
  Arena *arena;
  Lexer lexer;
  Token token;   // the next one
  Span previous; // the last one taken
  int nesting;
  bool in_brackets; // where a newline ends nothing
  Declaration *declaration;
  Table locals;
} Parser;

#define SYNTAX_ERROR(parser, span, ...) report((parser)->lexer.diagnostics, span, __VA_ARGS__)

Token advance(Parser *parser);
Token peek(const Parser *parser); // the token after the next
bool line_has_ended(const Parser *parser);
// These three see only tokens that go on with the current statement.
bool at(const Parser *parser, TokenKind kind);
bool accept(Parser *parser, TokenKind kind);
Token expect(Parser *parser, TokenKind kind);
_Noreturn void expected(const Parser *parser, const char *what);
const char *expect_name(Parser *parser);

void nest(Parser *parser);

// Between a bracket and its partner. `open_group` takes the bracket.
typedef struct {
  Token opener;
  bool was_in_brackets;
} OpenBracket;
OpenBracket open_group(Parser *parser, TokenKind opener);
// False before the closing bracket; the end of the file is an error.
bool group_goes_on(Parser *parser, OpenBracket group);
void end_item(Parser *parser, OpenBracket group); // a comma, which the last item may lack
void close_group(Parser *parser, OpenBracket group);

// The index among the current declaration's locals of the name that the span holds.
int local_at(Parser *parser, Span name);

const Expression *parse_expression(Parser *parser);
SyntaxBlock parse_block(Parser *parser);
