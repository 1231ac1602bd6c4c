// The syntax tree. Runs of operators, pipes and `else if` are flat lists, so that a tree is only
// as deep as its source is nested.
#pragma once

#include "compiler/syntax/lexer.h"
#include "ir/support/table.h"

enum { MAX_NESTING = 256, MAX_ARGUMENTS = 1000, MAX_LIST_LENGTH = 4000000 };

// The parser finds most of these, and the evaluator the rest.
#define UNUSED_VALUE                                                                               \
  "this value is never used\nhelp: bind it with `name =`; to go on in the next line, end this "    \
  "one with the operator"

typedef struct Expression Expression;
typedef struct SyntaxStatement SyntaxStatement;
typedef struct Declaration Declaration;
typedef struct Unit Unit;
typedef LIST(const Expression *) ExpressionList;
typedef LIST(SyntaxStatement) SyntaxBlock;

// `name = value`: an argument, a parameter and its default, an input and its type, a train key.
typedef struct {
  const char *name;        // NULL in a positional argument
  const Expression *value; // NULL in a parameter without a default
  Span span;
  int local;              // of a parameter or an input
  const Expression *from; // of an input or a field, or NULL
} Binding;
typedef LIST(Binding) BindingList;

typedef struct {
  TokenKind op;
  Span span; // of the operator
  const Expression *operand;
} Link;

typedef struct {
  const Expression *condition; // NULL after a plain `else`
  SyntaxBlock body;
} Branch;

typedef enum {
  EXPRESSION_LITERAL, // also `...`, inside an index
  EXPRESSION_NAME,
  EXPRESSION_LIST,
  EXPRESSION_UNARY,
  EXPRESSION_CHAIN, // operators of one precedence, from left to right
  EXPRESSION_CALL,
  EXPRESSION_INDEX,
  EXPRESSION_SLICE,
  EXPRESSION_IF,
} ExpressionKind;

struct Expression {
  ExpressionKind kind;
  bool parenthesized;
  Span span;
  union {
    const Token *literal;
    int local; // NAME
    ExpressionList items;
    Link unary;
    struct {
      const Expression *first;
      LIST(Link) links;
    } chain;
    struct {
      const Expression *callee;
      BindingList arguments;
    } call;
    struct {
      const Expression *base;
      ExpressionList subscripts;
    } index;
    const Expression *slice[3]; // start, stop and step, or NULL
    LIST(Branch) branches;
  };
};

typedef enum {
  SYNTAX_EXPRESSION,
  SYNTAX_ASSIGN,
  SYNTAX_PARAM,
  SYNTAX_STATE,
  SYNTAX_UPDATE,
  SYNTAX_FOR,
  SYNTAX_CHECK,
} SyntaxStatementKind;

struct SyntaxStatement {
  SyntaxStatementKind kind;
  Span span;
  LIST(int) targets; // the locals that it binds
  const Expression *value;
  const Expression *message; // CHECK
  SyntaxBlock body;          // FOR
};

// Each name that a declaration mentions. Until it is bound, it means the global of that name.
typedef struct {
  const char *name;
  Span first_use;
  bool is_bound; // anywhere in the declaration
  const Declaration *global;
} Local;

typedef enum {
  DECLARATION_DEF,
  DECLARATION_CONST,
  DECLARATION_OPTION,
  DECLARATION_MODEL,
  DECLARATION_TRAIN,
  DECLARATION_IMPORT,
  DECLARATION_DATA,
} DeclarationKind;

struct Declaration {
  DeclarationKind kind;
  const char *name; // an import's path; NULL in a train block that has none
  Span span;        // of the name
  const Unit *unit;
  int id;               // counts the declarations of all files
  BindingList bindings; // parameters, inputs, fields or train keys
  SyntaxBlock body;
  const Expression *value; // CONST, OPTION
  LIST(Local) locals;
  const Declaration *before; // of a train block or a model: the one above it, or NULL
  bool holds_variables;      // a `param` or `state` stands in its own body
  bool is_native;            // the library gives it no body, and the evaluator knows it by name
};

typedef LIST(Declaration *) DeclarationList;

// A file, or the whole library.
struct Unit {
  const Source *source; // NULL for the library
  DeclarationList declarations;
  LIST(const Declaration *) visible; // its own globals and those that it imports
  Table names;                       // of those
  DeclarationList models, stages;
  Declaration *model, *data; // the first of those models
};
