#include "codegen/gpu/cuda/emit.h"

#include "codegen/kernel/index.h"
#include "ir/support/invariant.h"
#include "ir/support/text.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_INLINE = 48 };

// Loosest first.
typedef enum { CONDITIONAL, LOGICAL, COMPARISON, ADDITIVE, MULTIPLICATIVE, PRIMARY } Precedence;

typedef struct {
  const char *text;
  Precedence binding;
} CudaText;

// Loads or stores of one aligned vector.
typedef struct {
  const Expr *position;
  const Expr *lanes[VECTOR_WIDTH]; // the loads, or the values to store
  const char *name;
  bool stored;
} Vector;

typedef struct {
  Pool *pool;
  Arena *arena;
  Text text, declarations;
  int indent, temporaries;
  Table names, stems; // of variables by id, and how many share each stem
  Table used;         // by id: variables that something reads
  Table phrases;      // by id, within one statement
  Table loads;        // Vectors, within one statement
} CudaEmitter;

static void **by_id(Table *table, const Expr *expr) {
  return table_place(table, &expr->id, sizeof expr->id);
}

__attribute__((format(printf, 2, 3))) static void line(CudaEmitter *emitter, const char *format,
                                                       ...) {
  va_list arguments;
  va_start(arguments, format);
  text_add(&emitter->text, "%*s%s\n", 2 * emitter->indent, "",
           arena_vformat(emitter->arena, format, arguments));
  va_end(arguments);
}

// ---- Types and names ----

static const char *cuda_name(NumberType type) {
  return number_traits(type)->cuda_name;
}

// Of a real constant, and of a function of the C library.
static const char *real_suffix(const CudaEmitter *emitter) {
  return emitter->pool->real == NUMBER_F32 ? "f" : "";
}

static double magnitude(const Expr *index) {
  return fmax(fabs((double)index->min), fabs((double)index->max));
}

// An index has 64 bits if it, or a step on the way to it, might not fit 32.
static bool is_wide(const Expr *expr) {
  if (expr->type != SCALAR_INDEX) return false;
  double reach = magnitude(expr);
  if (expr->op == EXPR_SUM) reach = fabs((double)expr->constant);
  for (int i = 0; expr->op == EXPR_SUM && i < expr->operand_count; i++)
    reach += fabs((double)expr->factors[i]) * magnitude(expr->operands[i]);
  return reach > INT32_MAX;
}

static const char *type_of(const CudaEmitter *emitter, const Expr *expr) {
  if (expr->type == SCALAR_REAL) return cuda_name(emitter->pool->real);
  return expr->type == SCALAR_BOOL ? "bool" : is_wide(expr) ? "long long" : "int";
}

// Names are numbered afresh, so that equal routines give equal text.
static const char *name_of(CudaEmitter *emitter, const Expr *variable) {
  const char *name = *by_id(&emitter->names, variable);
  if (name) return name;
  int length = (int)strcspn(variable->name, "0123456789");
  void **place = table_place(&emitter->stems, variable->name, (size_t)length);
  int *count = *place = *place ? *place : NEW(emitter->arena, int);
  name = ++*count == 1 ? arena_format(emitter->arena, "%.*s", length, variable->name)
                       : arena_format(emitter->arena, "%.*s%d", length, variable->name, *count);
  if (variable->op == EXPR_REGISTER)
    text_add(&emitter->declarations, "  %s %s;\n", type_of(emitter, variable), name);
  return *by_id(&emitter->names, variable) = (void *)name;
}

static const char *array_name(const CudaEmitter *emitter, const KernelArray *array) {
  const char *stem = array->kind == ARRAY_PRIVATE  ? "own"
                     : array->kind == ARRAY_SHARED ? "shared"
                     : array->written              ? "out"
                                                   : "in";
  return arena_format(emitter->arena, "%s%d", stem, array->index);
}

// ---- Expressions. Operands have their phrases before their users ask for them. ----

#define PHRASE(emitter, binding, ...)                                                              \
  ((CudaText){arena_format((emitter)->arena, __VA_ARGS__), (binding)})

static const char *say(CudaEmitter *emitter, const Expr *expr, Precedence least) {
  const CudaText *phrase = *by_id(&emitter->phrases, expr);
  return phrase->binding >= least ? phrase->text
                                  : arena_format(emitter->arena, "(%s)", phrase->text);
}

static CudaText constant_phrase(const CudaEmitter *emitter, const Expr *expr) {
  if (expr->type == SCALAR_BOOL) return (CudaText){expr->constant ? "true" : "false", PRIMARY};
  if (expr->type != SCALAR_REAL && expr->constant == INT32_MIN)
    return (CudaText){"-2147483647 - 1", ADDITIVE};
  if (expr->type != SCALAR_REAL)
    return PHRASE(emitter, expr->constant < 0 ? ADDITIVE : PRIMARY, "%" PRId64, expr->constant);
  double number = expr->number;
  if (!isfinite(number))
    return PHRASE(emitter, PRIMARY, "(%s)__int_as_float(%s /* %g */)", type_of(emitter, expr),
                  isnan(number) ? "0x7fc00000"
                  : number > 0  ? "0x7f800000"
                                : "0xff800000",
                  number);
  const char *digits = NULL;
  for (int precision = 6;
       !digits || number_rounded(emitter->pool->real, strtod(digits, NULL)) != number; precision++)
    digits = arena_format(emitter->arena, "%.*g", precision, number);
  return PHRASE(emitter, signbit(number) ? ADDITIVE : PRIMARY, "%s%s%s", digits,
                strpbrk(digits, ".e") ? "" : ".0", real_suffix(emitter));
}

static CudaText sum_phrase(CudaEmitter *emitter, const Expr *sum) {
  Text text = {.arena = emitter->arena};
  bool wide = is_wide(sum);
  for (int i = 0; i < sum->operand_count; i++) {
    int64_t factor = sum->factors[i];
    text_add(&text, "%s", i ? (factor < 0 ? " - " : " + ") : (factor < 0 ? "-" : ""));
    if (llabs(factor) != 1 || wide) text_add(&text, "%lld%s * ", llabs(factor), wide ? "LL" : "");
    text_add(&text, "%s", say(emitter, sum->operands[i], PRIMARY));
  }
  if (sum->constant)
    text_add(&text, " %c %lld", sum->constant < 0 ? '-' : '+', llabs(sum->constant));
  return (CudaText){text_string(&text), ADDITIVE};
}

static CudaText call_phrase(CudaEmitter *emitter, const char *function, const Expr *expr) {
  Text text = {.arena = emitter->arena};
  for (int i = 0; i < expr->operand_count; i++)
    text_add(&text, "%s%s", i ? ", " : "", say(emitter, expr->operands[i], CONDITIONAL));
  return PHRASE(emitter, PRIMARY, "%s(%s)", function, text_string(&text));
}

static CudaText math_phrase(CudaEmitter *emitter, const char *function, const Expr *expr) {
  return call_phrase(emitter, arena_format(emitter->arena, "%s%s", function, real_suffix(emitter)),
                     expr);
}

static CudaText infix(CudaEmitter *emitter, const Expr *expr, const char *symbol,
                      Precedence binding) {
  // C's precedence is relied on only for arithmetic. Bit operations always get parentheses.
  bool chains = binding >= ADDITIVE || (binding == LOGICAL && expr->operands[0]->op == expr->op);
  Precedence tighter = binding == LOGICAL && expr->type != SCALAR_BOOL ? PRIMARY : binding + 1;
  return PHRASE(emitter, binding, "%s %s %s",
                say(emitter, expr->operands[0], chains ? binding : tighter), symbol,
                say(emitter, expr->operands[1], tighter));
}

static CudaText arithmetic(CudaEmitter *emitter, const Expr *expr, const char *symbol,
                           Precedence binding) {
  if (expr->type == SCALAR_I32) return call_phrase(emitter, expr_op_name(expr->op), expr);
  CudaText phrase = infix(emitter, expr, symbol, binding);
  return is_wide(expr) ? PHRASE(emitter, binding, "(long long)%s", phrase.text) : phrase;
}

// Unsigned division is the shorter, and that of a small number is one multiplication.
static CudaText division_phrase(CudaEmitter *emitter, const Expr *expr) {
  const Expr *x = expr->operands[0];
  int64_t divisor = expr->constant;
  if (divisor & (divisor - 1) && !is_wide(x) && x->max < UINT32_MAX / divisor)
    return call_phrase(
        emitter,
        arena_format(emitter->arena, "small_%s<%" PRId64 ">", expr_op_name(expr->op), divisor),
        expr);
  return PHRASE(emitter, PRIMARY, "(%s)(%s %c %" PRId64 "u)", type_of(emitter, expr),
                say(emitter, x, PRIMARY), expr->op == EXPR_QUOTIENT ? '/' : '%', divisor);
}

static CudaText cast_phrase(CudaEmitter *emitter, const Expr *expr) {
  const Expr *x = expr->operands[0];
  if (expr->type == SCALAR_BOOL)
    return PHRASE(emitter, COMPARISON, "%s != 0", say(emitter, x, ADDITIVE));
  if (x->type == SCALAR_REAL) return call_phrase(emitter, "truncated", expr);
  return PHRASE(emitter, PRIMARY, "(%s)%s", type_of(emitter, expr), say(emitter, x, PRIMARY));
}

static CudaText choice_phrase(CudaEmitter *emitter, const Expr *expr) {
  Text text = {.arena = emitter->arena};
  int last = expr->operand_count - 1;
  for (int i = 1; i < last; i++)
    text_add(&text, "%s == %d ? %s : ", say(emitter, expr->operands[0], ADDITIVE), i - 1,
             say(emitter, expr->operands[i], LOGICAL));
  return PHRASE(emitter, CONDITIONAL, "%s%s", text_string(&text),
                say(emitter, expr->operands[last], LOGICAL));
}

// The vector that an access is a lane of, or NULL if its alignment is not known.
static Vector *vector_of(CudaEmitter *emitter, Table *vectors, const Expr *access, int *lane) {
  const Expr *position = access->operands[0];
  bool aligned = position->op == EXPR_SUM || position->op == EXPR_CONSTANT;
  for (int i = 0; aligned && i < position->operand_count; i++)
    aligned = position->factors[i] % VECTOR_WIDTH == 0;
  if (!aligned || access->array->kind == ARRAY_PRIVATE) return NULL;
  *lane = (int)(position->constant & (VECTOR_WIDTH - 1));
  position = index_offset(emitter->pool, position, -*lane);
  const void *key[] = {access->array, position, access->operands[1]};
  void **place = table_place(vectors, (const void *)key, sizeof key);
  Vector *vector = *place = *place ? *place : NEW(emitter->arena, Vector);
  vector->position = position;
  return vector;
}

static bool is_whole(const Vector *vector) {
  return vector && vector->lanes[0] && vector->lanes[1] && vector->lanes[2] && vector->lanes[3];
}

static const char *vector_address(CudaEmitter *emitter, const KernelArray *array,
                                  const Vector *vector) {
  const Expr *position = vector->position;
  CudaText at =
      position->op == EXPR_SUM ? sum_phrase(emitter, position) : constant_phrase(emitter, position);
  return arena_format(emitter->arena, "&%s[%s]", array_name(emitter, array), at.text);
}

static CudaText element_phrase(CudaEmitter *emitter, const Expr *access) {
  return PHRASE(emitter, PRIMARY, "%s[%s]", array_name(emitter, access->array),
                say(emitter, access->operands[0], CONDITIONAL));
}

static CudaText load_phrase(CudaEmitter *emitter, const Expr *load) {
  NumberType type = load->array->type;
  const char *guard =
      expr_is(load->operands[1], true) ? NULL : say(emitter, load->operands[1], LOGICAL);
  const char *widening = number_size(type) == 1 ? "(int)" : type == NUMBER_BF16 ? "(float)" : "";
  int lane = 0;
  Vector *vector = vector_of(emitter, &emitter->loads, load, &lane);
  if (!is_whole(vector)) {
    const char *element = element_phrase(emitter, load).text;
    return guard ? PHRASE(emitter, CONDITIONAL, "%s ? %s%s : 0", guard, widening, element)
                 : PHRASE(emitter, PRIMARY, "%s%s", widening, element);
  }
  if (!vector->name) {
    const char *kind = number_size(type) == 1 ? "uchar" : type_of(emitter, load);
    const char *address = vector_address(emitter, load->array, vector);
    vector->name = arena_format(emitter->arena, "v%d", emitter->temporaries++);
    if (guard)
      line(emitter, "const %s4 %s = %s ? load4(%s) : %s4();", kind, vector->name, guard, address,
           kind);
    else
      line(emitter, "const %s4 %s = load4(%s);", kind, vector->name, address);
  }
  return PHRASE(emitter, PRIMARY, "%s%s.%c", widening, vector->name, "xyzw"[lane]);
}

static CudaText leaf_phrase(CudaEmitter *emitter, const Expr *expr) {
  if (expr->op == EXPR_SETTING)
    return PHRASE(emitter, PRIMARY, "(%s)call.settings[%d].%s", type_of(emitter, expr),
                  (int)expr->constant, expr->type == SCALAR_REAL ? "real" : "i32");
  if (expr->constant >= CALL_FIRST_ITERATION)
    return PHRASE(emitter, PRIMARY, "call.iteration[%d]",
                  (int)expr->constant - CALL_FIRST_ITERATION);
  INVARIANT(expr->constant == CALL_ROWS || expr->constant == CALL_FIRST_ROW);
  return (CudaText){expr->constant == CALL_ROWS ? "call.rows" : "call.first_row[0]", PRIMARY};
}

static CudaText phrase_of(CudaEmitter *emitter, const Expr *expr) {
  bool whole = expr->type != SCALAR_REAL;
  const Expr *const *x = expr->operands;
  switch (expr->op) {
  case EXPR_CONSTANT: return constant_phrase(emitter, expr);
  case EXPR_VARIABLE:
  case EXPR_REGISTER: return (CudaText){name_of(emitter, expr), PRIMARY};
  case EXPR_CALL:
  case EXPR_SETTING: return leaf_phrase(emitter, expr);
  case EXPR_LOAD: return load_phrase(emitter, expr);
  case EXPR_SUM: return sum_phrase(emitter, expr);
  case EXPR_QUOTIENT:
  case EXPR_REMAINDER: return division_phrase(emitter, expr);
  case EXPR_CHOOSE: return choice_phrase(emitter, expr);
  case EXPR_SELECT:
    return PHRASE(emitter, CONDITIONAL, "%s ? %s : %s", say(emitter, x[0], LOGICAL),
                  say(emitter, x[1], LOGICAL), say(emitter, x[2], LOGICAL));
  case EXPR_CAST: return cast_phrase(emitter, expr);
  case EXPR_FMA: return math_phrase(emitter, "fma", expr);
  case EXPR_ADD: return arithmetic(emitter, expr, "+", ADDITIVE);
  case EXPR_SUBTRACT: return arithmetic(emitter, expr, "-", ADDITIVE);
  case EXPR_MULTIPLY: return arithmetic(emitter, expr, "*", MULTIPLICATIVE);
  case EXPR_DIVIDE: return arithmetic(emitter, expr, "/", MULTIPLICATIVE);
  case EXPR_NEGATE:
    return whole ? call_phrase(emitter, "negate", expr)
                 : PHRASE(emitter, ADDITIVE, "-%s", say(emitter, x[0], PRIMARY));
  case EXPR_ABS:
    return whole ? call_phrase(emitter, "absolute", expr) : math_phrase(emitter, "fabs", expr);
  case EXPR_FLOOR:
    return whole ? call_phrase(emitter, "", expr) : math_phrase(emitter, "floor", expr);
  case EXPR_SQRT:
  case EXPR_EXP:
  case EXPR_EXPM1:
  case EXPR_LOG:
  case EXPR_TANH:
  case EXPR_ERF:
  case EXPR_SIN:
  case EXPR_COS: return math_phrase(emitter, expr_op_name(expr->op), expr);
  case EXPR_MAXIMUM:
  case EXPR_MINIMUM:
    return call_phrase(emitter,
                       arena_format(emitter->arena, "%s%s", expr_op_name(expr->op),
                                    is_wide(x[0]) || is_wide(x[1]) ? "<long long>"
                                    : expr->type == SCALAR_INDEX   ? "<int>"
                                                                   : ""),
                       expr);
  case EXPR_NARROW:
  case EXPR_LOGISTIC:
  case EXPR_MODULO:
  case EXPR_POWER:
  case EXPR_SHIFT_LEFT:
  case EXPR_SHIFT_RIGHT: return call_phrase(emitter, expr_op_name(expr->op), expr);
  case EXPR_BIT_AND: return infix(emitter, expr, "&", LOGICAL);
  case EXPR_BIT_OR: return infix(emitter, expr, "|", LOGICAL);
  case EXPR_BIT_XOR: return infix(emitter, expr, "^", LOGICAL);
  case EXPR_LESS: return infix(emitter, expr, "<", COMPARISON);
  case EXPR_LESS_EQUAL: return infix(emitter, expr, "<=", COMPARISON);
  case EXPR_EQUAL: return infix(emitter, expr, "==", COMPARISON);
  case EXPR_AND: return infix(emitter, expr, "&&", LOGICAL);
  case EXPR_OR: return infix(emitter, expr, "||", LOGICAL);
  case EXPR_NOT: return PHRASE(emitter, PRIMARY, "!%s", say(emitter, x[0], PRIMARY));
  case EXPR_LANE: // a GPU's schedules use no vectors of the CPU's kind
  case EXPR_DOT:
  case EXPR_BUTTERFLY:
  case EXPR_FIRST_LANE:
  case EXPR_BITCAST: // nor its expansions of functions
  case EXPR_FALLBACK:
  case EXPR_FMOD:
  case EXPR_STOP_GRADIENT:
  case EXPR_WITH_DERIVATIVE:
  case EXPR_COPY:
  case EXPR_RANDOM: break;
  }
  UNREACHABLE();
}

static bool is_name(const CudaText *phrase) {
  return !strpbrk(phrase->text, " [");
}

// Gives the roots their phrases. What is long or used twice gets a line and a name of its own, and
// so do the first `held` roots.
static void prepare(CudaEmitter *emitter, const Expr *const *roots, int count, int held) {
  Arena *arena = emitter->arena;
  emitter->phrases = emitter->loads = (Table){.arena = arena};
  Table users = {.arena = arena};
  ExprList order = expr_order(emitter->pool, roots, count);
  for (int i = 0; i < held; i++) *by_id(&users, roots[i]) = emitter;
  for (int i = 0; i < order.count; i++) {
    const Expr *expr = order.items[i];
    int lane = 0;
    Vector *vector =
        expr->op == EXPR_LOAD ? vector_of(emitter, &emitter->loads, expr, &lane) : NULL;
    if (vector) vector->lanes[lane] = expr;
    for (int k = 0; k < expr->operand_count; k++) {
      void **user = by_id(&users, expr->operands[k]);
      *user = *user ? emitter : (void *)expr;
    }
  }
  for (int i = 0; i < order.count; i++) {
    const Expr *expr = order.items[i];
    CudaText phrase = phrase_of(emitter, expr);
    const void *user = *by_id(&users, expr);
    if (expr->operand_count && expr->op != EXPR_SUM && !is_name(&phrase) && user &&
        (user == emitter || strlen(phrase.text) > LONGEST_INLINE)) {
      line(emitter, "const %s t%d = %s;", type_of(emitter, expr), emitter->temporaries,
           phrase.text);
      phrase = PHRASE(emitter, PRIMARY, "t%d", emitter->temporaries++);
    }
    *by_id(&emitter->phrases, expr) = arena_copy(arena, &phrase, sizeof phrase);
  }
}

// ---- Statements ----

static void emit_store(CudaEmitter *emitter, const Write *write, Table *stores) {
  const Expr *place = write->place;
  if (place->op == EXPR_REGISTER) {
    line(emitter, "%s = %s;", name_of(emitter, place), say(emitter, write->value, CONDITIONAL));
    return;
  }
  const char *guard =
      expr_is(place->operands[1], true)
          ? ""
          : arena_format(emitter->arena, "if (%s) ", say(emitter, place->operands[1], CONDITIONAL));
  int lane = 0;
  Vector *vector = vector_of(emitter, stores, place, &lane);
  if (!is_whole(vector)) {
    line(emitter, "%s%s = %s;", guard, element_phrase(emitter, place).text,
         say(emitter, write->value, CONDITIONAL));
  } else if (!vector->stored) {
    vector->stored = true;
    Expr values = {.operand_count = VECTOR_WIDTH, .operands = vector->lanes};
    line(emitter, "%sstore4(%s, %s;", guard, vector_address(emitter, place->array, vector),
         call_phrase(emitter, "", &values).text + 1);
  }
}

// Whether a store might change a value that is computed after it.
static bool writes_interfere(const CudaEmitter *emitter, const WriteList *writes) {
  for (int i = 1; i < writes->count; i++) {
    ExprList reads = expr_order(emitter->pool, &writes->items[i].value, 1);
    for (int k = 0; k < reads.count; k++) {
      const Expr *read = reads.items[k];
      for (int earlier = 0; earlier < i; earlier++) {
        const Expr *place = writes->items[earlier].place;
        if (read == place || (read->op == EXPR_LOAD && read->array == place->array)) return true;
      }
    }
  }
  return false;
}

static ExprList roots_of(const CudaEmitter *emitter, const Statement *statement) {
  ExprList roots = {0};
  const WriteList *writes = &statement->writes;
  for (int i = 0; i < writes->count; i++) PUSH(emitter->arena, roots, writes->items[i].value);
  for (int i = 0; i < writes->count; i++)
    for (int k = 0; k < writes->items[i].place->operand_count; k++)
      PUSH(emitter->arena, roots, writes->items[i].place->operands[k]);
  for (int i = 0; i < statement->arguments.count; i++) {
    const Expr *argument = statement->arguments.items[i];
    PUSH(emitter->arena, roots, argument->op == EXPR_LOAD ? argument->operands[0] : argument);
  }
  if (statement->begin) PUSH(emitter->arena, roots, statement->begin);
  if (statement->end) PUSH(emitter->arena, roots, statement->end);
  if (statement->condition) PUSH(emitter->arena, roots, statement->condition);
  return roots;
}

static void emit_assignment(CudaEmitter *emitter, const WriteList *writes) {
  Table stores = {.arena = emitter->arena};
  for (int i = 0; i < writes->count; i++) {
    const Write *write = &writes->items[i];
    int lane = 0;
    Vector *vector =
        write->place->op == EXPR_LOAD ? vector_of(emitter, &stores, write->place, &lane) : NULL;
    if (vector) vector->lanes[lane] = write->value;
  }
  for (int i = 0; i < writes->count; i++) emit_store(emitter, &writes->items[i], &stores);
}

static const char *call_text(CudaEmitter *emitter, const Statement *call) {
  Text text = {.arena = emitter->arena};
  for (int i = 0; i < call->arguments.count; i++) {
    const Expr *argument = call->arguments.items[i];
    if (argument->op == EXPR_LOAD)
      text_add(&text, "%s&%s", i ? ", " : "", element_phrase(emitter, argument).text);
    else
      text_add(&text, "%s%s", i ? ", " : "", say(emitter, argument, CONDITIONAL));
  }
  return arena_format(emitter->arena, "%s(%s)", call->function, text_string(&text));
}

static void emit_block(CudaEmitter *emitter, const Block *block);

static void emit_statement(CudaEmitter *emitter, const Statement *statement) {
  const Expr *variable = statement->variable;
  ExprList roots = roots_of(emitter, statement);
  prepare(emitter, roots.items, roots.count,
          writes_interfere(emitter, &statement->writes) ? statement->writes.count : 0);
  switch (statement->kind) {
  case STATEMENT_ASSIGN: emit_assignment(emitter, &statement->writes); return;
  case STATEMENT_LET:
    line(emitter, "const %s %s = %s;", type_of(emitter, variable), name_of(emitter, variable),
         say(emitter, statement->begin, CONDITIONAL));
    return;
  case STATEMENT_BARRIER: line(emitter, "__syncthreads();"); return;
  case STATEMENT_CALL:
    line(emitter, statement->body.count ? "if (%s) {" : "%s;", call_text(emitter, statement));
    if (!statement->body.count) return;
    break;
  case STATEMENT_FOR_BITS:
  case STATEMENT_MATRIX:
  case STATEMENT_PREFETCH: UNREACHABLE();
  case STATEMENT_IF:
    line(emitter, "if (%s) {", say(emitter, statement->condition, CONDITIONAL));
    break;
  case STATEMENT_FOR: {
    const char *name = name_of(emitter, variable);
    line(emitter, "#pragma unroll%s",
         statement->unroll ? arena_format(emitter->arena, " %d", statement->unroll) : "");
    line(emitter, "for (%s %s = %s; %s < %s; %s++) {", type_of(emitter, statement->end), name,
         say(emitter, statement->begin, CONDITIONAL), name, say(emitter, statement->end, ADDITIVE),
         name);
  }
  }
  emit_block(emitter, &statement->body);
  line(emitter, "}");
}

static bool is_needed(CudaEmitter *emitter, const Statement *statement) {
  return statement->kind != STATEMENT_LET || *by_id(&emitter->used, statement->variable);
}

static void emit_block(CudaEmitter *emitter, const Block *block) {
  emitter->indent++;
  for (int i = 0; i < block->count; i++)
    if (is_needed(emitter, block->items[i])) emit_statement(emitter, block->items[i]);
  emitter->indent--;
}

static void find_used(CudaEmitter *emitter, const Block *block) {
  for (int i = block->count - 1; i >= 0; i--) {
    if (!is_needed(emitter, block->items[i])) continue;
    find_used(emitter, &block->items[i]->body);
    ExprList roots = roots_of(emitter, block->items[i]);
    ExprList all = expr_order(emitter->pool, roots.items, roots.count);
    for (int k = 0; k < all.count; k++)
      if (all.items[k]->op == EXPR_VARIABLE) *by_id(&emitter->used, all.items[k]) = emitter;
  }
}

// Returns the bytes of shared memory. Arrays there that are never used at once may lie on top of
// each other.
static int declare_arrays(CudaEmitter *emitter, const Routine *routine, bool overlays) {
  int end = 0;
  for (int i = 0; i < routine->arrays.count; i++) {
    const KernelArray *array = routine->arrays.items[i];
    const char *type = cuda_name(array->type), *name = array_name(emitter, array);
    if (array->kind == ARRAY_PRIVATE) {
      text_add(&emitter->declarations, "  %s %s[%" PRId64 "];\n", type, name, array->size);
      continue;
    }
    int start = overlays ? 0 : end;
    int vectors = (int)quotient_up(array->size * number_size(array->type), CHUNK_BYTES);
    text_add(&emitter->declarations, "  %s *%s = (%s *)&shared_memory[%d];\n", type, name, type,
             start);
    if (start + vectors > end) end = start + vectors;
  }
  return CHUNK_BYTES * end;
}

CudaFunction emit_cuda(const GpuStage *stage, const bool *are_cached) {
  const Routine *routine = &stage->routine;
  Arena *arena = routine->pool->arena;
  CudaEmitter emitter = {routine->pool, arena, .text.arena = arena, .declarations.arena = arena};
  emitter.names = emitter.stems = emitter.used = (Table){.arena = arena};
  Text text = {.arena = arena};
  text_add(&text, "(const Call &call, int %s", name_of(&emitter, routine->block));
  if (stage->part) text_add(&text, ", int %s", name_of(&emitter, stage->part));
  for (int i = 0; i < routine->argument_count; i++) {
    const KernelArray *array = stage->kernel->arguments.items[i].array;
    text_add(&text, ",%s%s%s%s%s", i % 4 ? " " : "\n    ",
             are_cached[i]    ? "Cached<"
             : array->written ? ""
                              : "const ",
             cuda_name(array->type), are_cached[i] ? "> " : " *", array_name(&emitter, array));
  }
  find_used(&emitter, &routine->body);
  text_add(&emitter.declarations, "  const int %s = %s;\n", name_of(&emitter, routine->thread),
           is_one_block(stage->schedule.target) ? "fresh_thread()" : "threadIdx.x");
  int shared_bytes = declare_arrays(&emitter, routine, stage->schedule.kind == SCHEDULE_TILED);
  emit_block(&emitter, &routine->body);
  text_add(&text, ") {\n%s%s}\n", text_string(&emitter.declarations), text_string(&emitter.text));
  return (CudaFunction){text_string(&text), shared_bytes};
}
