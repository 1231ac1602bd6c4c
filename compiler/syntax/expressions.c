// The grammar of expressions.
#include "compiler/syntax/cursor.h"

#include <string.h>

typedef enum {
  LEVEL_NONE,
  LEVEL_OR,
  LEVEL_AND,
  LEVEL_NOT,
  LEVEL_COMPARISON,
  LEVEL_SUM,
  LEVEL_PRODUCT,
  LEVEL_NEGATION,
} OperatorLevel;

static const Expression *parse_level(Parser *parser, OperatorLevel level);

static OperatorLevel level_of(TokenKind op) {
  switch (op) {
  case TOKEN_OR: return LEVEL_OR;
  case TOKEN_AND: return LEVEL_AND;
  case TOKEN_EQUAL:
  case TOKEN_NOT_EQUAL:
  case TOKEN_LESS:
  case TOKEN_LESS_EQUAL:
  case TOKEN_GREATER:
  case TOKEN_GREATER_EQUAL: return LEVEL_COMPARISON;
  case TOKEN_PLUS:
  case TOKEN_MINUS: return LEVEL_SUM;
  case TOKEN_TIMES:
  case TOKEN_DIVIDE:
  case TOKEN_FLOOR_DIVIDE:
  case TOKEN_MODULO:
  case TOKEN_MATMUL: return LEVEL_PRODUCT;
  default: return LEVEL_NONE;
  }
}

static OperatorLevel level_ahead(const Parser *parser) {
  return line_has_ended(parser) ? LEVEL_NONE : level_of(parser->token.kind);
}

static Expression *begin(Parser *parser, ExpressionKind kind, Span start) {
  Expression *expr = NEW(parser->arena, Expression);
  expr->kind = kind;
  expr->span = start;
  return expr;
}

static const Expression *finish(const Parser *parser, Expression *expr) {
  expr->span = span_through(expr->span, parser->previous);
  return expr;
}

static const Expression *parse_literal(Parser *parser) {
  Token token = advance(parser);
  Expression *expr = begin(parser, EXPRESSION_LITERAL, token.span);
  expr->literal = arena_copy(parser->arena, &token, sizeof token);
  return expr;
}

// list = "[" {expression ","} "]"
static const Expression *parse_list(Parser *parser) {
  Expression *list = begin(parser, EXPRESSION_LIST, parser->token.span);
  OpenBracket group = open_group(parser, TOKEN_OPEN_BRACKET);
  for (; group_goes_on(parser, group); end_item(parser, group)) {
    if (list->items.count == MAX_LIST_LENGTH)
      SYNTAX_ERROR(parser, list->span, "the list length is past the limit of 4 million");
    PUSH(parser->arena, list->items, parse_expression(parser));
  }
  close_group(parser, group);
  return finish(parser, list);
}

static const Expression *parse_parentheses(Parser *parser) {
  OpenBracket group = open_group(parser, TOKEN_OPEN_PAREN);
  Expression *inner = arena_copy(parser->arena, parse_expression(parser), sizeof(Expression));
  if (at(parser, TOKEN_COMMA))
    SYNTAX_ERROR(parser, group.opener.span,
                 "there are no tuples\nhelp: write a list, as in [3, 3]");
  close_group(parser, group);
  inner->parenthesized = true;
  inner->span = group.opener.span;
  return finish(parser, inner);
}

// if = "if" expression block {"else" "if" expression block} ["else" block]
static const Expression *parse_if(Parser *parser) {
  Expression *expr = begin(parser, EXPRESSION_IF, parser->token.span);
  Branch branch;
  do {
    branch.condition = NULL;
    if (accept(parser, TOKEN_IF)) {
      nest(parser);
      branch.condition = parse_expression(parser);
      parser->nesting--;
    }
    branch.body = parse_block(parser);
    PUSH(parser->arena, expr->branches, branch);
  } while (branch.condition && accept(parser, TOKEN_ELSE));
  return finish(parser, expr);
}

// primary = literal | name | list | "(" expression ")" | if
static const Expression *parse_primary(Parser *parser) {
  if (line_has_ended(parser)) expected(parser, "an expression");
  switch (parser->token.kind) {
  case TOKEN_INTEGER:
  case TOKEN_FLOAT:
  case TOKEN_STRING:
  case TOKEN_TRUE:
  case TOKEN_FALSE:
  case TOKEN_NONE: return parse_literal(parser);
  case TOKEN_OPEN_BRACKET: return parse_list(parser);
  case TOKEN_OPEN_PAREN: return parse_parentheses(parser);
  case TOKEN_IF: return parse_if(parser);
  case TOKEN_NAME: {
    Expression *name = begin(parser, EXPRESSION_NAME, advance(parser).span);
    name->local = local_at(parser, name->span);
    return name;
  }
  case TOKEN_OPEN_BRACE:
    SYNTAX_ERROR(
        parser, parser->token.span,
        "expected an expression, found `{`\nhelp: there are no dicts; use a list, in `[]`");
  default: expected(parser, "an expression");
  }
}

// argument = [name "="] expression
static Binding parse_argument(Parser *parser, BindingList earlier) {
  Binding argument = {.span = parser->token.span};
  if (earlier.count == MAX_ARGUMENTS)
    SYNTAX_ERROR(parser, argument.span, "arguments are past the limit of 1,000\nhelp: use a list");
  if (at(parser, TOKEN_NAME) && peek(parser).kind == TOKEN_ASSIGN) {
    argument.name = expect_name(parser);
    advance(parser);
  }
  argument.value = parse_expression(parser);
  for (int i = earlier.count - 1; i >= 0 && earlier.items[i].name; i--) {
    if (!argument.name)
      SYNTAX_ERROR(parser, argument.value->span,
                   "a positional argument follows a named one\nhelp: name it, or move it forward");
    if (strcmp(earlier.items[i].name, argument.name) == 0)
      SYNTAX_ERROR(parser, argument.span, "the argument `%s` is given twice", argument.name);
  }
  return argument;
}

// call = postfix "(" {argument ","} ")"
static const Expression *parse_call(Parser *parser, const Expression *callee) {
  Expression *expr = begin(parser, EXPRESSION_CALL, callee->span);
  expr->call.callee = callee;
  OpenBracket group = open_group(parser, TOKEN_OPEN_PAREN);
  for (; group_goes_on(parser, group); end_item(parser, group))
    PUSH(parser->arena, expr->call.arguments, parse_argument(parser, expr->call.arguments));
  close_group(parser, group);
  return finish(parser, expr);
}

// subscript = "..." | expression | [expression] ":" [expression] [":" [expression]]
static const Expression *parse_subscript(Parser *parser) {
  if (at(parser, TOKEN_ELLIPSIS)) return parse_literal(parser);
  Span start = parser->token.span;
  const Expression *first = at(parser, TOKEN_COLON) ? NULL : parse_expression(parser);
  if (!at(parser, TOKEN_COLON)) return first;
  Expression *expr = begin(parser, EXPRESSION_SLICE, start);
  expr->slice[0] = first;
  for (int part = 1; part < 3 && accept(parser, TOKEN_COLON); part++)
    if (!at(parser, TOKEN_COLON) && !at(parser, TOKEN_COMMA) && !at(parser, TOKEN_CLOSE_BRACKET))
      expr->slice[part] = parse_expression(parser);
  return finish(parser, expr);
}

// index = postfix "[" subscript {"," subscript} "]"
static const Expression *parse_index(Parser *parser, const Expression *base) {
  Expression *expr = begin(parser, EXPRESSION_INDEX, base->span);
  expr->index.base = base;
  OpenBracket group = open_group(parser, TOKEN_OPEN_BRACKET);
  do {
    PUSH(parser->arena, expr->index.subscripts, parse_subscript(parser));
    end_item(parser, group);
  } while (group_goes_on(parser, group));
  close_group(parser, group);
  return finish(parser, expr);
}

// postfix = primary | call | index
static const Expression *parse_postfix(Parser *parser) {
  int nesting = parser->nesting;
  const Expression *expr = parse_primary(parser);
  for (bool first = true; at(parser, TOKEN_OPEN_PAREN) || at(parser, TOKEN_OPEN_BRACKET);
       first = false) {
    if (!first) nest(parser);
    expr = at(parser, TOKEN_OPEN_PAREN) ? parse_call(parser, expr) : parse_index(parser, expr);
  }
  parser->nesting = nesting;
  return expr;
}

// A newline after a binary operator ends nothing.
static Link take_operator(Parser *parser) {
  Token op = advance(parser);
  parser->token.starts_line = false;
  return (Link){.op = op.kind, .span = op.span};
}

static const Expression *parse_nested(Parser *parser, OperatorLevel level) {
  nest(parser);
  const Expression *expr = parse_level(parser, level);
  parser->nesting--;
  return expr;
}

static Expression *begin_chain(Parser *parser, const Expression *first) {
  Expression *expr = begin(parser, EXPRESSION_CHAIN, first->span);
  expr->chain.first = first;
  return expr;
}

// power = postfix ["**" negation]
static const Expression *parse_power(Parser *parser) {
  const Expression *base = parse_postfix(parser);
  if (!at(parser, TOKEN_POWER)) return base;
  Expression *expr = begin_chain(parser, base);
  Link link = take_operator(parser);
  link.operand = parse_nested(parser, LEVEL_NEGATION);
  PUSH(parser->arena, expr->chain.links, link);
  return finish(parser, expr);
}

// not = "not" not | comparison
// negation = "-" negation | power
static const Expression *parse_prefix(Parser *parser, OperatorLevel level) {
  Token op = advance(parser);
  Expression *expr = begin(parser, EXPRESSION_UNARY, op.span);
  expr->unary = (Link){op.kind, op.span, parse_nested(parser, level)};
  return finish(parser, expr);
}

// or = and {"or" and}, and so on down to product = negation {("*" | "/" | ...) negation}
static const Expression *parse_level(Parser *parser, OperatorLevel level) {
  if (level == LEVEL_NEGATION)
    return at(parser, TOKEN_MINUS) ? parse_prefix(parser, level) : parse_power(parser);
  if (level == LEVEL_NOT && at(parser, TOKEN_NOT)) return parse_prefix(parser, level);
  const Expression *first = parse_level(parser, level + 1);
  if (level_ahead(parser) != level) return first;

  Expression *expr = begin_chain(parser, first);
  while (level_ahead(parser) == level) {
    Link link = take_operator(parser);
    if (level == LEVEL_COMPARISON && expr->chain.links.count)
      SYNTAX_ERROR(parser, link.span, "comparisons do not chain\nhelp: write `a < b and b < c`");
    if (at(parser, TOKEN_ASSIGN))
      SYNTAX_ERROR(parser, span_through(link.span, parser->token.span),
                   "there is no `%s=`\nhelp: write `x = x %s y`", token_spelling(link.op),
                   token_spelling(link.op));
    link.operand = parse_level(parser, level + 1);
    PUSH(parser->arena, expr->chain.links, link);
  }
  return finish(parser, expr);
}

static void refuse_bare_sum(const Parser *parser, const Expression *side) {
  if (side->kind != EXPRESSION_CHAIN || side->parenthesized) return;
  Link link = side->chain.links.items[0];
  const char *op = token_spelling(link.op);
  if (level_of(link.op) == LEVEL_SUM)
    SYNTAX_ERROR(parser, link.span,
                 "a bare `%s` beside `|>` reads two ways\n"
                 "help: add parentheses: `(a %s b) |> f()` or `a %s (b |> f())`",
                 op, op, op);
}

// expression = or {"|>" call}
const Expression *parse_expression(Parser *parser) {
  const Expression *first = parse_level(parser, LEVEL_OR);
  if (!at(parser, TOKEN_PIPE)) return first;
  refuse_bare_sum(parser, first);
  Expression *expr = begin_chain(parser, first);
  while (at(parser, TOKEN_PIPE)) {
    Link link = take_operator(parser);
    const Expression *call = parse_level(parser, LEVEL_OR);
    refuse_bare_sum(parser, call);
    if (call->kind != EXPRESSION_CALL || call->call.callee->kind == EXPRESSION_CALL)
      SYNTAX_ERROR(parser, call->span, "the right side of `|>` must be exactly one call\nhelp: %s",
                   call->kind == EXPRESSION_NAME ? "add `()` after the name"
                                                 : "put the pipe in parentheses: `(x |> f()) * 2`");
    link.operand = call;
    PUSH(parser->arena, expr->chain.links, link);
  }
  return finish(parser, expr);
}
