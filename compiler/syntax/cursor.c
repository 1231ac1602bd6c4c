#include "compiler/syntax/cursor.h"

Token advance(Parser *parser) {
  Token taken = parser->token;
  parser->previous = taken.span;
  parser->token = lexer_next(&parser->lexer);
  return taken;
}

Token peek(const Parser *parser) {
  Lexer ahead = parser->lexer;
  return lexer_next(&ahead);
}

bool line_has_ended(const Parser *parser) {
  TokenKind kind = parser->token.kind;
  return parser->token.starts_line && !parser->in_brackets && kind != TOKEN_PIPE &&
         kind != TOKEN_ELSE && kind != TOKEN_OPEN_BRACE;
}

bool at(const Parser *parser, TokenKind kind) {
  return parser->token.kind == kind && !line_has_ended(parser);
}

bool accept(Parser *parser, TokenKind kind) {
  if (!at(parser, kind)) return false;
  advance(parser);
  return true;
}

void expected(const Parser *parser, const char *what) {
  Span span = parser->token.span;
  if (parser->token.kind == TOKEN_END || line_has_ended(parser))
    SYNTAX_ERROR(parser, parser->previous, "expected %s after this, found the end of the %s", what,
                 parser->token.kind == TOKEN_END ? "file" : "line");
  int length = span.end - span.start;
  SYNTAX_ERROR(parser, span, "expected %s, found `%.*s`%s", what, length < 60 ? length : 60,
               span.source->text + span.start,
               at(parser, TOKEN_ASSIGN) ? "\nhelp: `=` binds a name, and `==` compares" : "");
}

Token expect(Parser *parser, TokenKind kind) {
  if (!at(parser, kind))
    expected(parser, arena_format(parser->arena, "`%s`", token_spelling(kind)));
  return advance(parser);
}

static const char *span_string(Arena *arena, Span span) {
  return arena_format(arena, "%.*s", span.end - span.start, span.source->text + span.start);
}

const char *expect_name(Parser *parser) {
  if (!at(parser, TOKEN_NAME)) expected(parser, "a name");
  return span_string(parser->arena, advance(parser).span);
}

void nest(Parser *parser) {
  if (++parser->nesting > MAX_NESTING)
    SYNTAX_ERROR(parser, parser->token.span,
                 "nesting is deeper than the limit of %d\nhelp: give the inner parts names",
                 MAX_NESTING);
}

OpenBracket open_group(Parser *parser, TokenKind opener) {
  nest(parser);
  OpenBracket group = {expect(parser, opener), parser->in_brackets};
  parser->in_brackets = opener != TOKEN_OPEN_BRACE;
  return group;
}

static TokenKind closer(OpenBracket group) {
  return group.opener.kind + 1;
}

static _Noreturn void never_closed(const Parser *parser, OpenBracket group) {
  SYNTAX_ERROR(parser, group.opener.span, "this `%s` is never closed\nhelp: add the missing `%s`",
               token_spelling(group.opener.kind), token_spelling(closer(group)));
}

bool group_goes_on(Parser *parser, OpenBracket group) {
  TokenKind kind = parser->token.kind;
  if (kind == closer(group)) return false;
  if (kind == TOKEN_END || kind == TOKEN_CLOSE_BRACE) never_closed(parser, group);
  return true;
}

void end_item(Parser *parser, OpenBracket group) {
  if (accept(parser, TOKEN_COMMA) || !group_goes_on(parser, group)) return;
  const char *wanted = arena_format(parser->arena, "`,` or `%s`", token_spelling(closer(group)));
  if (parser->token.starts_line)
    SYNTAX_ERROR(parser, parser->previous, "expected %s after this\nnote: the `%s` is at %s",
                 wanted, token_spelling(group.opener.kind),
                 span_text(parser->arena, group.opener.span));
  expected(parser, wanted);
}

void close_group(Parser *parser, OpenBracket group) {
  if (group_goes_on(parser, group)) expect(parser, closer(group));
  advance(parser);
  parser->in_brackets = group.was_in_brackets;
  parser->nesting--;
}

int local_at(Parser *parser, Span name) {
  void **place =
      table_place(&parser->locals, name.source->text + name.start, (size_t)(name.end - name.start));
  if (!*place) {
    *place = arena_copy(parser->arena, &parser->declaration->locals.count, sizeof(int));
    PUSH(parser->arena, parser->declaration->locals,
         (Local){.name = span_string(parser->arena, name), .first_use = name});
  }
  return *(const int *)*place;
}
