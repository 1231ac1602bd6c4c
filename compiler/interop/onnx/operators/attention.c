// Attention and rotary positions as single operators, which opset 23 brought.
#include "compiler/interop/onnx/operators/operators.h"

#include <math.h>

// [batch, time, heads * size] as [batch, heads, time, size]; four axes are that already.
static const Tensor *by_heads(Translator *t, const Tensor *x, const char *heads_attribute) {
  if (x->shape.rank == 4) return x;
  Shape shape = tensor_file_shape(t, x);
  int64_t heads = step_integer(t, heads_attribute, 0);
  if (shape.rank != 3 || heads < 1)
    step_refuse(t, "it needs four axes, or three and %s", heads_attribute);
  shape = (Shape){4, {shape.extents[0], shape.extents[1], heads, shape.extents[2] / heads}};
  return tensor_permute(t, tensor_reshape(t, x, shape), (Axes){4, {0, 2, 1, 3}});
}

// The way back, if the node's first input has three axes.
static const Tensor *like_input(Translator *t, const Tensor *y) {
  if (step_input(t, 0)->shape.rank == 4) return y;
  y = tensor_permute(t, y, (Axes){4, {0, 2, 1, 3}});
  Shape shape = tensor_file_shape(t, y);
  return tensor_reshape(t, y,
                        (Shape){3, {shape.extents[0], shape.extents[1], shape_span(&shape, 2, 4)}});
}

// Each head of keys or values serves as many heads of queries as follow each other.
static const Tensor *with_heads(Translator *t, const Tensor *x, int64_t heads) {
  Shape shape = tensor_file_shape(t, x);
  if (shape.extents[1] == heads || !shape.extents[1]) return x;
  x = tensor_expand(t, tensor_with_new_axis(t, x, 2), (Shape){3, {heads / shape.extents[1], 1, 1}});
  shape.extents[1] = heads;
  return tensor_reshape(t, x, shape);
}

static double is_not_later(const double *x) {
  return x[0] <= x[1];
}

static const Tensor *masked(Translator *t, const Tensor *scores, const Tensor *mask) {
  return MAP(t, mask->type == NUMBER_BOOL ? "where($1, $0, -inf)" : "$0 + $1", scores, mask);
}

static const Tensor *attention(Translator *t) {
  const Tensor *query = by_heads(t, step_input(t, 0), "q_num_heads");
  int64_t heads = tensor_file_shape(t, query).extents[1];
  const Tensor *key = with_heads(t, by_heads(t, step_input(t, 1), "kv_num_heads"), heads);
  const Tensor *value = with_heads(t, by_heads(t, step_input(t, 2), "kv_num_heads"), heads);
  const Tensor *scores = tensor_contract(t, (const Tensor *[]){query, key},
                                         (const char *[]){"bhqd", "bhkd", "bhqk"}, 2);
  double scale = step_number(t, "scale", 1 / sqrt((double)query->shape.extents[3]));
  scores = MAP(t, "$0 * $1", scores, constant_scalar(t, NUMBER_F32, scale));
  if (step_input(t, 3)) scores = masked(t, scores, step_input(t, 3));
  if (scores->shape.rank != 4) step_refuse(t, "its mask has more than four axes");
  if (step_integer(t, "is_causal", 0)) {
    const Tensor *places[] = {positions_along(t, scores->shape.extents[3], 1, 2),
                              positions_along(t, scores->shape.extents[2], 0, 2)};
    scores = masked(t, scores, constant_map(t, is_not_later, NUMBER_BOOL, places, 2));
  }
  const Tensor *weights = tensor_apply_along(t, "masked_softmax", "", scores, 1U << 3);
  const Tensor *y = tensor_contract(t, (const Tensor *[]){weights, value},
                                    (const char *[]){"bhqk", "bhkd", "bqhd"}, 2);
  return like_input(t, tensor_permute(t, y, (Axes){4, {0, 2, 1, 3}}));
}

// The cosines or sines of each place, as [batch, 1, time, pairs].
static const Tensor *rotary_factors(Translator *t, int index, int64_t pairs) {
  const Tensor *table = step_input(t, index), *places = step_input(t, 3);
  if (places && table->shape.rank) table = tensor_take(t, table, places, 0);
  if (table->shape.rank != 3) step_refuse(t, "input %d does not fit", index + 1);
  return tensor_with_new_axis(t, tensor_part(t, table, 2, 0, pairs), 1);
}

static const Tensor *rotary_embedding(Translator *t) {
  const Tensor *x = by_heads(t, step_input(t, 0), "num_heads");
  int64_t size = x->shape.extents[3], turned = step_integer(t, "rotary_embedding_dim", 0);
  if (!turned) turned = size;
  const Tensor *rest = tensor_part(t, x, 3, turned, size - turned);
  Shape whole = tensor_file_shape(t, x), paired = whole;
  whole.extents[3] = turned;
  int axis = step_integer(t, "interleaved", 0) ? 4 : 3; // along which a pair's two elements lie
  paired.extents[3] = turned / 2;
  shape_append(&paired, turned / 2);
  paired.extents[axis] = 2;
  x = tensor_reshape(t, tensor_part(t, x, 3, 0, turned), paired);
  const Tensor *a = tensor_item(t, x, axis, 0), *b = tensor_item(t, x, axis, 1);
  const Tensor *cosines = rotary_factors(t, 1, turned / 2),
               *sines = rotary_factors(t, 2, turned / 2);
  const Tensor *halves[] = {
      tensor_with_new_axis(t, MAP(t, "$0 * $2 - $1 * $3", a, b, cosines, sines), axis),
      tensor_with_new_axis(t, MAP(t, "$0 * $3 + $1 * $2", a, b, cosines, sines), axis)};
  const Tensor *parts[] = {tensor_reshape(t, tensor_join(t, halves, 2, axis), whole), rest};
  return like_input(t, tensor_join(t, parts, 2, 3));
}

const Operator onnx_attention_operators[] = {
    FLOAT_OPERATOR("Attention", 23, 3, 4,
                   "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap=0 "
                   "softmax_precision",
                   attention),
    FLOAT_OPERATOR("RotaryEmbedding", 23, 3, 4, "interleaved num_heads rotary_embedding_dim",
                   rotary_embedding),
    {0},
};
