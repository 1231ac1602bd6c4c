// A model grows line by line. Each line is drawn blindly and kept only if the front end takes it,
// so the refusals of calls that do not fit are tried as well.
#include "tests/backend/models.h"

#include "compiler/pipeline.h"
#include "ir/interpreter/interpreter.h"
#include "ir/rewrite/rewrite.h"
#include "ir/support/text.h"
#include "tests/support/sandbox.h"

#include <string.h>

typedef struct {
  int widths[12];
  const char *batch_sizes;
  double most_elements, most_flops; // of the output, and of one example
  bool is_smooth;                   // at a kink, coarse rounding could change a whole gradient
} Scale;

static const Scale SMALL = {
    {1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 16, 17}, "<1|8|32|200>", 3e3, 2e6, false};
static const Scale MEDIUM = {
    {3, 8, 16, 17, 20, 24, 32, 33, 48, 64, 70, 96}, "<1|8|32|200>", 3e3, 1e6, true};
static const Scale LARGE = {{1, 3, 10, 32, 64, 100, 224, 257, 768, 1000, 4096, 16000},
                            "<1|16|32|100|256|1000|1024>",
                            2e7,
                            2e11,
                            false};

// In a pattern, <a|b> is one of its parts, # is 1 to 3, $ a width, ^ an axis and ? a boolean. An &
// stands for the 1, 2 or 3 of a layer's name.
#define WINDOW "strides = #, padding = \"<same|same|valid>\""
#define RECURRENT "<lstm|gru|simple_rnn>"
static const char *const LINES[] = {
    "x = dense(x, $, activation = <none|tanh|gelu|silu|softplus|softmax|sigmoid|mish>)",
    "x = dense(x, $, use_bias = ?, kernel_regularizer = l2, name = \"shared\")",
    "x = conv&d(x, $, <1|2|3|3|4>, " WINDOW ", groups = <1|1|1|2|3>, activation = <none|tanh>)",
    "x = conv&d(x, $, #, dilation_rate = #, padding = \"<same|valid|causal>\")",
    "x = conv&d_transpose(x, $, <1|2|3|4>, " WINDOW ")",
    "x = depthwise_conv&d(x, #, " WINDOW ", depth_multiplier = #)",
    "x = separable_conv&d(x, $, #, " WINDOW ")",
    "x = <max|average>_pooling&d(x, #, " WINDOW ")",
    "x = global_<max|average>_pooling&d(x, keepdims = ?)",
    "x = adaptive_average_pooling&d(x, #)",
    "x = <up_sampling|zero_padding|cropping>&d(x, #)",
    "x = resizing(x, $, $, interpolation = \"<bilinear|nearest>\")",
    "x = <random_flip(x)|random_rotation(x, 0.1)|random_zoom(x, 0.2)|random_crop(x, #, #)>",
    "x = <batch|batch|layer|rms>_normalization(x, axis = <-1|-1|^>, epsilon = 0.3)",
    "x = group_normalization(x, groups = #, epsilon = 0.3)",
    "x = <dropout|gaussian_noise|gaussian_dropout|spatial_dropout&d>(x, 0.25)",
    "x = " RECURRENT "(x, $, return_sequences = ?, go_backwards = ?)",
    "x = " RECURRENT "(x, $, return_sequences = true, recurrent_dropout = 0.25)",
    "x = bidirectional(x, " RECURRENT "(units = $, return_sequences = ?))",
    "x = time_distributed(x, <dense(units = $)|" RECURRENT "(units = #)>)",
    "x = multi_head_attention(x, <x|kept>, #, $, use_causal_mask = ?)",
    "x = <relu|leaky_relu|elu|prelu|glu|sin|log_softmax|softsign>(x)",
    "x = <flatten|transpose|squeeze|tril|diff>(x)",
    "x = <flip|expand_dims|softmax>(x, axis = ^)",
    "x = cumsum(x, axis = ^) / 4",
    "x = <mean|var|logsumexp|max>(x, axis = ^, keepdims = ?)",
    "x = <roll|repeat>(x, #, axis = ^)",
    "x = swapaxes(x, ^, ^)",
    "x = reshape(x, <[#, -1]|[-1, $]|[#, -1, #]>)",
    "x = x[<#:|:-#|::-1|::#|^|..., #:|..., ::#|:, ^|[0, -1, 0]>]",
    "x = pad(x, #, mode = \"<constant|reflect|symmetric>\")",
    "x = <concatenate|stack>([x, <kept|tanh(x)|x, kept>], axis = ^)",
    "x = split(x, #, axis = ^)[-1]",
    "x = x <+|*|-> <kept|mean(kept)|batch_mean(x) / 2|dense(kept, shape(x)[-1])>",
    "x = tanh(x @ transpose(<x|kept>) / 8)",
    "x = x * dense(embedding(word, 7, $), shape(x)[-1])",
    "x = <x[word % len(x)]|take(x, word % shape(x)[-1], -1)>",
    "x = take(x, (word + iota([$])) % len(x), 0)",
    "x = segment_sum(x, (iota([len(x)]) + word) % 3, 3)",
    "x = x + grad(mean(sin(x)), x)",
    "x = tanh(grad(mean(sin(x)), given) * 4)",
    "add_loss(mean(x * x))",
    "kept = x",
    "kept = x",
};

static const char HEAD[] =
    "def misfit(y_true, y_pred) { sum(y_pred * y_true) / sqrt(size(y_pred)) }\n"
    "def watched(w, gradient) {\n"
    "  state seen = zeros(shape(w))\n"
    "  update seen = seen / 2 + gradient\n"
    "  w - gradient / 64\n"
    "}\n"
    "model random(given: f32[<$|$, $|$, $|$, $, $|$, $, $|#, $, #, $>], word: i32) {\n"
    "x = dense(given, $)\nkept = x\n";
static const char TAIL[] =
    "x\n}\ntrain {\nloss = <misfit|misfit|mse|log_cosh>\nmetrics = [<mse|rmse>]\n"
    "optimizer = <watched|watched|watched|sgd(momentum = 0.9, clipnorm = 1)|"
    "adam(epsilon = 0.1)|adagrad>\nglobal_clipnorm = <none|none|2>\n";
static const char TAIL_WITH_TURNS[] =
    "add_loss(mean(square(kept)), name = \"size\")\nx\n}\ntrain {\nloss = <misfit|mse>\n"
    "optimizer = <watched(times = 2)|watched(times = 3, gradient_accumulation_steps = 2)|"
    "[watched(minimize = \"size\", only = \"dense\"), watched(use_ema = true, times = #)]>\n";

// Returns the end of the part that starts here.
static const char *expand(Sample *s, const Scale *scale, const char *at, Text *text);

static const char *expand_choice(Sample *s, const Scale *scale, const char *at, Text *text) {
  const char *chosen = "";
  for (int count = 1; *at != '>'; count++) {
    Text part = {.arena = s->arena};
    at = expand(s, scale, at + 1, &part);
    if (sample_below(s, count) == 0) chosen = text_string(&part);
  }
  text_add(text, "%s", chosen);
  return at;
}

static const char *expand(Sample *s, const Scale *scale, const char *at, Text *text) {
  for (; *at && *at != '|' && *at != '>'; at++) {
    switch (*at) {
    case '<': at = expand_choice(s, scale, at, text); break;
    case '#':
    case '&': text_add(text, "%d", 1 + sample_below(s, 3)); break;
    case '$': text_add(text, "%d", scale->widths[sample_below(s, COUNT_OF(scale->widths))]); break;
    case '^': text_add(text, "%d", sample_below(s, 4) - 2); break;
    case '?': text_add(text, "%s", sample_below(s, 2) ? "true" : "false"); break;
    default: text_add(text, "%c", *at); break;
    }
  }
  return at;
}

static const char *expanded(Sample *s, const Scale *scale, const char *pattern) {
  Text text = {.arena = s->arena};
  expand(s, scale, pattern, &text);
  return text_string(&text);
}

static const Model *load(Arena *arena, NumberType real, const char *head, const char *tail) {
  write_text("random.model", arena_format(arena, "%s%s", head, tail));
  FILE *refusals = fopen("refusal.txt", "w");
  cr_assert_not_null(refusals);
  const Model *model = model_load(arena, "random.model", NULL, 0, real, refusals);
  fclose(refusals);
  return model;
}

static bool is_usable(const Scale *scale, const char *head, const char *tail) {
  if (scale->is_smooth &&
      (strstr(head, "max_pool") || strstr(head, " max(") || strstr(head, "relu")))
    return false;
  Arena *arena = arena_create();
  const Model *model = load(arena, NUMBER_F32, head, tail);
  const Node *y =
      model ? module_entry(&model->module, ENTRY_PREDICT)->outputs.items[0].value : NULL;
  bool usable = y && (double)shape_size(y->shape) <= scale->most_elements &&
                model->flops <= scale->most_flops;
  arena_destroy(arena);
  return usable;
}

// Variables start as the model says, and the totals at zero.
static void start_from(Sample *s, const Entry *start) {
  NodeList roots = entry_roots(s->arena, start);
  double **values = NEW_ARRAY(s->arena, double *, roots.count);
  const double **variables = NEW_ARRAY(s->arena, const double *, s->variables.count);
  for (int i = 0; i < s->variables.count; i++) variables[i] = s->variables.items[i].given;
  interpret(s->arena, s->graph,
            &(LeafValues){.variables = variables, .settings = sample_data(s, 0).settings},
            roots.items, roots.count, values);
  for (int i = 0; i < start->assignments.count; i++)
    s->variables.items[start->assignments.items[i].variable].given = values[i];
}

static void add_values(Sample *s) {
  const Module *module = &s->module;
  for (int i = 0; i < module->columns.count; i++)
    PUSH(s->arena, s->columns,
         module->columns.items[i].node->type == TYPE_F32 ? AROUND_ZERO : WHOLE(0, 6));
  for (int i = 0; i < module->variables.count; i++) PUSH(s->arena, s->variables, BETWEEN(0, 0));
  PUSH(s->arena, s->tolerances, ROUNDED);
  start_from(s, module_entry(module, ENTRY_INITIALIZE));
  start_from(s, module_entry(module, ENTRY_BEGIN));
}

static void take_model(Sample *s, const char *head, const char *tail) {
  const Model *model = load(s->arena, sample_real(s), head, tail);
  cr_assert_not_null(model, "%s", read_whole("refusal.txt", NULL));
  s->module = model->module;
  s->graph = model->module.graph;
}

Sample *model_sample(const char *source, PrecisionId precision) {
  Sample *s = sample_create(1);
  s->precision = precision;
  take_model(s, source, "");
  return s;
}

Sample *runnable_model_sample(const char *source) {
  Sample *s = model_sample(source, PRECISION_F32);
  add_values(s);
  return s;
}

static Sample *grow_model(int seed, const Scale *scale, const char *ending) {
  Sample *s = sample_create((uint64_t)seed << 32);
  const char *tail = arena_format(s->arena, "%sbatch_size = %s\n}\n", expanded(s, scale, ending),
                                  expanded(s, scale, scale->batch_sizes));
  const char *head = NULL;
  while (!head || !is_usable(scale, head, tail)) head = expanded(s, scale, HEAD);
  for (int left = 2 + sample_below(s, 6), tries = 0; left > 0 && tries < 40; tries++) {
    const char *line = LINES[sample_below(s, COUNT_OF(LINES))];
    const char *longer = NULL;
    for (int draws = strchr(line, '&') ? 4 : 1; draws > 0 && !longer; draws--) {
      longer = arena_format(s->arena, "%s%s\n", head, expanded(s, scale, line));
      if (!is_usable(scale, longer, tail)) longer = NULL;
    }
    if (longer) head = longer, left--;
  }
  take_model(s, head, tail);
  s->name = arena_format(s->arena, "model_%d:\n%s%s", seed, strstr(head, "model random"), tail);
  return s;
}

Sample *random_model(int seed) {
  Sample *s = grow_model(seed, &SMALL, TAIL);
  add_values(s);
  return s;
}

Sample *random_procedure(int seed) {
  Sample *s = grow_model(seed, &SMALL, TAIL_WITH_TURNS);
  add_values(s);
  return s;
}

// The compiler moves products past gathers and scatters before it rounds their operands. In the
// other order it would round a second time, and the interpreter would not.
static void narrow_as_compiled(Module *module, const Precision *precision) {
  if (precision->operand == NUMBER_BF16) apply_to_roots(module, move_products_to_rows, NULL);
  narrow_module(module, precision);
}

static Sample *random_coarse_model(int seed, PrecisionId precision) {
  Sample *s = grow_model(seed, &MEDIUM, TAIL);
  add_values(s);
  s->precision = precision;
  narrow_as_compiled(&s->module, precision_of(precision));
  return s;
}

Sample *random_bf16_model(int seed) {
  return random_coarse_model(seed, PRECISION_BF16);
}

Sample *random_tf32_model(int seed) {
  return random_coarse_model(seed, PRECISION_TF32);
}

Sample *random_large_model(int seed) {
  return grow_model(seed, &LARGE, TAIL);
}

Sample *bulky_model(int index, int batch_size, bool *is_masked) {
  static const struct {
    int length;
    bool is_masked;
    const char *body;
  } MODELS[BULKY_MODELS] = {
      {32, true, "multi_head_attention(x, x, 3, 2, use_causal_mask = true)"},
      {37, true, "multi_head_attention(x, x, 2, 3, use_causal_mask = true, dropout = 0.25)"},
      {41, false, "multi_head_attention(x, x[:18], 2, 2, value_mask = iota([18]) > word)"},
      // Some rows are masked whole, and then attend to all positions alike.
      {24, false,
       "multi_head_attention(x, x, 1, 2, use_causal_mask = true, value_mask = t > word)"},
      {48, true, "multi_head_attention(x, x, 2, 2, attention_mask = abs(t - t[:, none]) < 3)"},
      {29, true, "softmax(x @ transpose(x) / 2 + where(t >= t[:, none], 0, -inf)) @ dense(x, 3)"},
      {30, false, "sum(rsqrt(sum(square(x[:, none] - x[none]), -1) + 0.5), 0)"},
      {26, true, "tril(tanh(x @ transpose(sin(x)))) @ x"},
      {25, false, "mean(logsumexp(x @ transpose(cos(x)), 0)) + max(x @ transpose(x + 1))"},
  };
  Sample *s = sample_create((uint64_t)index);
  s->name = MODELS[index].body;
  *is_masked = MODELS[index].is_masked;
  take_model(
      s,
      arena_format(s->arena,
                   "%.*smodel bulky(given: f32[%d, 3], word: i32) {\n"
                   "x = dense(given, 4)\nt = iota([len(x)])\n%s\n}\n",
                   (int)(strstr(HEAD, "model random") - HEAD), HEAD, MODELS[index].length, s->name),
      arena_format(s->arena, "train {\nloss = misfit\noptimizer = watched\nbatch_size = %d\n}\n",
                   batch_size));
  add_values(s);
  return s;
}

Tiling tiling_of(Sample *s, const Target *target) {
  const Plan *plan = plan_for(&s->module, target);
  const EntryPlan *train =
      &plan->entries[module_entry(&s->module, ENTRY_TRAIN) - s->module.entries.items];
  Tiling tiling = {0};
  for (const Step *step = train->steps.items; step < train->steps.items + train->steps.count;
       step++) {
    const Loop *loop = step->loop;
    bool is_stretch = loop && step[1].group && step[1].group->cut.tiles;
    tiling.nests += loop && loop->is_parallel && !is_stretch;
    tiling.stretches += is_stretch;
    tiling.whole_loops += loop && loop->live && loop_live_share(loop) > 0.7;
  }
  return tiling;
}
