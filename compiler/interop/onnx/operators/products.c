// Matrix products and einsums.
#include "compiler/interop/onnx/operators/operators.h"

#include <ctype.h>
#include <inttypes.h>

// The kernel's rows in the order in which the elements of a flattened tensor already stand.
static const Tensor *rows_in_order(Translator *t, const Tensor *kernel, const Tensor *source) {
  Shape split = source->shape;
  shape_append(&split, kernel->shape.extents[1]);
  Axes order = axes_with(source->order, axes_between(0, split.rank));
  const Tensor *moved = tensor_permute(t, tensor_reshape(t, kernel, split), order);
  return tensor_reshape(t, moved, kernel->shape);
}

const Tensor *dense_layer(Translator *t, const Tensor *x, const Tensor *kernel,
                          const Tensor *bias) {
  int last = x->shape.rank - 1;
  int64_t units = kernel->shape.extents[1];
  if (last < 0 || tensor_file_shape(t, x).extents[last] != kernel->shape.extents[0])
    step_refuse(t, "%s and %s cannot be multiplied", tensor_describe(t, x),
                tensor_describe(t, kernel));
  Axes order = axes_ending_with(tensor_order_along(t, x, 1U << last), 1U << last);
  const Term *input = tensor_arranged(t, x, &order);
  const Tensor *source = x->unflattened;
  if (source && x->shape.extents[last] == shape_size(&source->shape) &&
      source->shape.rank < ONNX_MAX_RANK) {
    kernel = rows_in_order(t, kernel, source);
    input = TERM(t, "flatten($0)", source->term);
  }
  const char *call = FORMAT(t, "dense($0, %" PRId64 "%s)", units, bias ? "" : ", use_bias = false");
  LayerWeight weights[] = {
      {"kernel", kernel}, {"bias", bias ? tensor_along(t, bias, 0, 1) : NULL}, {0}};
  Shape shape = x->shape;
  shape.extents[last] = units;
  return tensor_like(t, x, &shape, layer_term(t, TERM(t, call, input), weights), order);
}

static bool is_kernel_for(const Tensor *kernel, const Tensor *x) {
  return kernel->known && kernel->shape.rank == 2 && type_is_float(kernel->type) && !x->known;
}

static const Tensor *multiply(Translator *t, const Tensor *a, const Tensor *b) {
  static const char leading[] = "opqrstuvwxyzabch";
  int left = a->shape.rank, right = b->shape.rank;
  if (!left || !right ||
      tensor_file_shape(t, a).extents[left - 1] !=
          tensor_file_shape(t, b).extents[right > 1 ? right - 2 : 0])
    step_refuse(t, "%s and %s cannot be multiplied", tensor_describe(t, a), tensor_describe(t, b));
  const char *end = leading + strlen(leading);
  const char *before_left = end - (left > 2 ? left - 2 : 0);
  const char *before_right = end - (right > 2 ? right - 2 : 0);
  const char *rows = left > 1 ? "i" : "", *columns = right > 1 ? "k" : "";
  const char *letters[] = {
      FORMAT(t, "%s%sj", before_left, rows), FORMAT(t, "%sj%s", before_right, columns),
      FORMAT(t, "%s%s%s", left > right ? before_left : before_right, rows, columns)};
  return tensor_contract(t, (const Tensor *[]){a, b}, letters, 2);
}

static const Tensor *matmul(Translator *t) {
  const Tensor *a = step_input(t, 0), *b = step_input(t, 1);
  return is_kernel_for(b, a) && tensor_is_learned(b) ? dense_layer(t, a, b, NULL)
                                                     : multiply(t, a, b);
}

static const Tensor *gemm_factor(Translator *t, int index, const char *transposed) {
  const Tensor *x = step_input(t, index);
  int rank = x->shape.rank;
  if (rank != 2 && (index || t->opset < 29))
    step_refuse(t, "it takes matrices, not %s", tensor_describe(t, x));
  return step_integer(t, transposed, 0) && rank > 1 ? tensor_move_axis(t, x, rank - 1, rank - 2)
                                                    : x;
}

static const Tensor *scaled(Translator *t, const Tensor *x, double factor) {
  return factor == 1 ? x : MAP(t, "$0 * $1", constant_scalar(t, NUMBER_F32, factor), x);
}

static const Tensor *gemm(Translator *t) {
  const Tensor *a = gemm_factor(t, 0, "transA"), *b = gemm_factor(t, 1, "transB");
  double alpha = step_number(t, "alpha", 1), beta = step_number(t, "beta", 1);
  const Tensor *c = beta == 0 ? NULL : step_input(t, 2);
  bool is_layer = is_kernel_for(b, a);
  bool is_bias = c && c->known && shape_size(&c->shape) == b->shape.extents[1] &&
                 (!c->shape.rank || c->shape.extents[c->shape.rank - 1] == b->shape.extents[1]);
  if (is_layer && is_bias && alpha == 1 && beta == 1) return dense_layer(t, a, b, c);
  const Tensor *y = scaled(t, is_layer ? dense_layer(t, a, b, NULL) : multiply(t, a, b), alpha);
  return c ? MAP(t, "$0 + $1", y, scaled(t, c, beta)) : y;
}

// ---- Einsum ----

// Spells `...` out with the last of the spare letters, so that each axis has one.
static const char *spelt_out(Translator *t, const char *term, int rank, const char *spare) {
  const char *dots = strstr(term, "...");
  int count = dots ? rank - ((int)strlen(term) - 3) : 0;
  if (dots && count >= 0 && count <= (int)strlen(spare))
    term = FORMAT(t, "%.*s%s%s", (int)(dots - term), term, spare + strlen(spare) - count, dots + 3);
  bool fits = (int)strlen(term) == rank && rank <= ONNX_MAX_RANK;
  for (const char *c = term; *c; c++) fits &= isalpha((unsigned char)*c) != 0;
  if (!fits) step_refuse(t, "its equation does not fit its inputs");
  return term;
}

static const char *implicit_result(Translator *t, const char *equation) {
  Text result = {.arena = t->arena};
  text_add(&result, "%s", strstr(equation, "...") ? "..." : "");
  for (int letter = 'A'; letter <= 'z'; letter++)
    if (strchr(equation, letter) && strchr(equation, letter) == strrchr(equation, letter))
      text_add(&result, "%c", letter);
  return text_string(&result);
}

static const Tensor *einsum(Translator *t) {
  Text bare = {.arena = t->arena}, spare = {.arena = t->arena};
  for (const char *c = step_text(t, "equation", ""); *c; c++)
    if (*c != ' ') text_add(&bare, "%c", *c);
  const char *equation = text_string(&bare), *arrow = strstr(equation, "->"), *at = equation;
  for (int letter = 'A'; letter <= 'Z'; letter++)
    if (!strchr(equation, letter)) text_add(&spare, "%c", letter);

  int count = t->step.node->inputs.count, most_dots = 0;
  const Tensor *operands[MOST_ELEMENT_OPERANDS];
  const char *letters[MOST_ELEMENT_OPERANDS + 1], *all = "";
  for (int i = 0; i < count; i++) {
    operands[i] = step_input(t, i);
    if (!operands[i]) step_refuse(t, "an input is missing");
    int length = (int)strcspn(at, ",-"), rank = operands[i]->shape.rank;
    const char *term = FORMAT(t, "%.*s", length, at);
    letters[i] = spelt_out(t, term, rank, text_string(&spare));
    all = FORMAT(t, "%s%s", all, letters[i]);
    if (strstr(term, "...") && rank - length + 3 > most_dots) most_dots = rank - length + 3;
    at += length;
    if ((*at == ',') != (i + 1 < count)) step_refuse(t, "its equation does not fit its inputs");
    at += *at == ',';
  }
  const char *result = arrow ? arrow + 2 : implicit_result(t, equation);
  int rank = (int)strlen(result) + (strstr(result, "...") ? most_dots - 3 : 0);
  letters[count] = spelt_out(t, result, rank, text_string(&spare));
  for (const char *c = letters[count]; *c; c++)
    if (!strchr(all, *c) || strchr(c + 1, *c)) step_refuse(t, "its equation has an unfit result");
  return tensor_contract(t, operands, letters, count);
}

const Operator onnx_product_operators[] = {
    {"MatMul", 1, 2, 2, "", matmul, MAY_WRAP, NULL, NULL},
    FLOAT_OPERATOR("Gemm", 6, 2, 3, "alpha beta transA transB broadcast", gemm),
    {"Einsum", 12, 1, MOST_ELEMENT_OPERANDS, "equation", einsum, MAY_WRAP, NULL, NULL},
    {0},
};
