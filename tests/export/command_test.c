// `tfcc export` as people use it. A file is judged by importing it again.
#include "compiler/interop/onnx/graph/file.h"
#include "compiler/pipeline.h"
#include "ir/interpreter/interpreter.h"
#include "tests/compiler/interop/onnx/interpreted.h"
#include "tests/support/sandbox.h"

#include <math.h>

static void enter(void) {
  sandbox_enter();
  need_onnx();
}

TestSuite(command, .init = enter, .fini = sandbox_leave, .timeout = 600);

static bool holds(const char *path, const char *text) {
  size_t size = 0;
  const char *bytes = read_whole(path, &size);
  return memmem(bytes, size, text, strlen(text)) != NULL;
}

// "inputs -> operators -> outputs", with each operator's name or else its kind.
static const char *outline(const char *path, bool by_name) {
  Arena *arena = arena_create();
  Bytes bytes = {0};
  bytes.data = (const unsigned char *)read_whole(path, &bytes.size);
  OnnxFile file;
  Error error;
  cr_assert(onnx_read(arena, path, bytes, &file, &error), "%s", error.message);
  const char *text = "";
  for (int i = 0; i < file.graph.inputs.count; i++)
    text = formatted("%s%s%s ", text, file.graph.inputs.items[i].name,
                     shape_text(arena, &file.graph.inputs.items[i].shape));
  text = formatted("%s->", text);
  for (int i = 0; i < file.graph.nodes.count; i++)
    text = formatted("%s %s", text,
                     by_name ? file.graph.nodes.items[i].name : file.graph.nodes.items[i].kind);
  text = formatted("%s ->", text);
  for (int i = 0; i < file.graph.outputs.count; i++)
    text = formatted("%s %s", text, file.graph.outputs.items[i].name);
  arena_destroy(arena);
  return text;
}

static const char *outline_of_source(const char *source, const char *flags) {
  write_text("net.model", source);
  must_run("tfcc export net.model --weights initial %s", flags);
  return outline("net.onnx", false);
}

// The first number that the file predicts for one row.
static double prediction(const char *path, const double *const *inputs) {
  Arena *arena = arena_create();
  Import *import = import_in_process(arena, path, NULL, 0);
  cr_assert_eq(import->refusals.count, 0, "%s", import->refusals.items[0]);
  const Model *model = model_load_text(&(Diagnostics){.arena = arena, .out = stderr}, "again.model",
                                       import_text(import), NULL, 0, NUMBER_F64);
  cr_assert_not_null(model);
  LeafValues leaves = {
      .rows = 1, .inputs = inputs, .variables = variable_values(import, &model->module)};
  double *values = NULL;
  interpret(arena, model->module.graph, &leaves,
            &module_entry(&model->module, ENTRY_PREDICT)->outputs.items[0].value, 1, &values);
  double first = *values;
  arena_destroy(arena);
  return first;
}

#define AT(...) ((const double *[]){(double[]){__VA_ARGS__}})

static double printed(const char *command) {
  const char *output = strstr(must_run("%s --json", command), "\"output\"");
  cr_assert_not_null(output);
  return strtod(output + strcspn(output, "-0123456789"), NULL);
}

Test(command, layers_become_their_operators) {
  cr_assert_str_eq(
      outline_of_source(
          "model net(image: f32[8, 8, 3]) {\n"
          "  x = conv2d(image, 4, 3, padding = \"same\", activation = relu) |> "
          "batch_normalization()\n"
          "  y = max_pooling2d(x) |> average_pooling2d(3, 1, padding = \"same\") |> elu()\n"
          "  y = conv2d_transpose(y, 4, 3, 2, padding = \"same\") |> leaky_relu()\n"
          "  concatenate([x, y], -1) |> separable_conv2d(5, 3) |> global_average_pooling2d()\n"
          "    |> dense(6) |> layer_normalization() |> cumsum() |> softmax()\n}",
          ""),
      "image[-1, 8, 8, 3] -> Transpose Conv Relu BatchNormalization MaxPool AveragePool Elu "
      "ConvTranspose LeakyRelu Concat Conv Conv ReduceMean Reshape MatMul Add LayerNormalization "
      "CumSum Softmax -> output");
  assert_contains(outline("net.onnx", true), "conv2d/Conv conv2d/Relu");
  cr_assert(holds("net.onnx", "conv2d_transpose/kernel"));
  assert_contains(
      outline_of_source("model net(x: f32[5, 4]) { multi_head_attention(x, x, 2, 3) }", ""),
      "MatMul Softmax");
}

Test(command, a_run_brings_its_scaling_options_consts_and_names) {
  write_text(
      "net.model",
      "const width = 2\noption gain = 1.0\n"
      "data(rain: f32 from \"rain (mm)\", soil: category(3), target: category(2) from \"crop\") {\n"
      "  x = concatenate([nan_to_num(normalization(rain))[none], one_hot(soil, 3)])\n}\n"
      "model net(x: f32[4]) {\n  check gain > 0, \"the gain must be positive\"\n"
      "  gain * dense(x, width) |> dense(2, activation = softmax)\n}\n"
      "train { loss = sparse_categorical_crossentropy, optimizer = adam(), epochs = 2 }\n");
  write_text("plots.csv", "rain (mm),soil,crop\n600,clay,\"bl\xC3\xA9 \"\"dur\"\"\"\n380,sand,rye\n"
                          "NA,sand,rye\n590,clay,rye\n");
  must_run("tfcc net.model --cpu native --gpu none -D width=5 && "
           "./net --data plots.csv --gain 3 --out run && tfcc export net.model --weights run");
  assert_contains(outline("net.onnx", false), "rain[-1] soil[-1] ->");
  cr_assert(holds("net.onnx", "[\"bl\xC3\xA9 \\\"dur\\\"\", \"rye\"]"));
  cr_assert(holds("net.onnx", "{\"soil\": [\"clay\", \"sand\"], \"target\": ["));
  cr_assert(holds("net.onnx", "\"rain\": [\"rain (mm)\"]") && holds("net.onnx", "{\"gain\": 3.0}"));

  const double *measured[] = {(double[]){600}, (double[]){0}},
               *gap[] = {(double[]){NAN}, (double[]){1}};
  write_text("gap.csv", "rain (mm),soil\nNA,sand\n");
  cr_assert_float_eq(prediction("net.onnx", measured), printed("./net predict --out run"), 1e-5);
  cr_assert_float_eq(prediction("net.onnx", gap), printed("./net predict --out run --data gap.csv"),
                     1e-5);
  must_run("tfcc export net.model --weights run/weights.safetensors --option gain=0.5");
  cr_assert_float_eq(prediction("net.onnx", measured),
                     printed("./net predict --out run --gain 0.5"), 1e-5);

  must_run("cp net.onnx before.onnx");
  assert_failure(run_command("tfcc export net.model --weights run --option gain=-1"), 2,
                 "the gain must be positive");
  assert_failure(run_command("tfcc export net.model --weights run --option loss=1"), 2,
                 "no option 'loss'");
  assert_failure(run_command("tfcc export net.model --weights run -D width=6"), 1,
                 "misshapen: dense/kernel");
  assert_failure(run_command("tfcc export net.model"), 2, "give --weights");
  cr_assert(same_bytes("net.onnx", "before.onnx"));
  assert_failure(run_command("tfcc export net.model --weights run -o run/weights.safetensors"), 1,
                 "would overwrite");
  assert_failure(run_command("tfcc export net.model --weights run -o plots.csv"), 1,
                 "would overwrite");
}

Test(command, initial_weights_are_the_programs_at_seed_0) {
  write_text("net.model", "option spread = 1.0\nmodel net(x: f32[2]) {\n"
                          "  param w = spread * random_normal([2])\n  sum(sin(x * w)) + "
                          "grad(sum(tanh(dense(x, 3))), x)[0]\n}\n");
  write_text("x.csv", "a,b\n0.5,2\n");
  must_run("tfcc net.model --cpu native --gpu none --precision f64 && "
           "tfcc export net.model --weights initial --precision f64 --option spread=3");
  cr_assert_float_eq(prediction("net.onnx", AT(0.5, 2)),
                     printed("./net predict --weights initial --data x.csv --spread 3"), 1e-13);
}

Test(command, inputs_and_outputs) {
  const char *source = "data(t: f32[2], land: fixed(f32[2]), target: f32[2]) {}\n"
                       "model net(t: f32[2], land: f32[2]) {\n  t = t * land\n  [t, t]\n}\n"
                       "model noise() { random([3]) }\nmodel three() { 1.0 + 2.0 }\n";
  cr_assert_str_eq(outline_of_source(source, ""),
                   "t[-1, 2] land[2] -> Mul Identity -> predicted_t output_2");
  assert_contains(outline_of_source(source, "--model noise"), "examples[1] -> ");
  cr_assert_str_eq(outline_of_source(source, "--model three"), "-> Identity -> output");
  assert_failure(run_command("tfcc export net.model --model four"), 2,
                 "no model 'four', only net, noise, three");
}

Test(command, any_name_stays_apart) {
  write_text("my net.v2.model", "model net(output: f32[2]) {\n  param Add = 2.0\n"
                                "  dense(output, 2, kernel_initializer = ones, name = \"\xC3\xA9 "
                                "\\\"1\\\"\") * Add + 1 + 1\n}");
  must_run("tfcc export 'my net.v2.model' --weights initial");
  assert_contains(outline("my net.v2.onnx", true), "\xC3\xA9 \"1\"/MatMul");
  cr_assert_float_eq(prediction("my net.v2.onnx", AT(1, 2)), 8, 1e-12);
}

Test(command, only_an_earlier_export_is_replaced_without_a_copy) {
  write_text("net.model", "model net(x: f32[2]) { 2 * x }");
  write_text("net.onnx", "the file that the model came from");
  assert_contains(run_command("tfcc export net.model").err, "kept as net.onnx~");
  write_text("net.model", "model net(x: f32[2]) { 3 * x }");
  must_run("tfcc export net.model");
  cr_assert_str_eq(must_run("ls; cat net.onnx~"),
                   "net.model\nnet.onnx\nnet.onnx~\nthe file that the model came from");
  cr_assert_float_eq(prediction("net.onnx", AT(1, 2)), 3, 1e-12);
  assert_failure(run_command("tfcc export net.model -o net.model"), 1, "would overwrite net.model");
  assert_failure(run_command("tfcc export net.model -o /dev/full"), 1, "No space left");
}

Test(command, refusals_write_nothing) {
  write_text("net.model",
             "model net(x: f32[2]) {\n  x + random([2], seed = 1) + random([4], seed = 1)[1:3]\n}");
  assert_failure(run_command("tfcc export net.model"), 1, "at line 2: it repeats random numbers");
  write_text(
      "net.model",
      "model net(x: f32[2]) { sin(reshape(x, [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2])) }");
  assert_failure(run_command("tfcc export net.model"), 1, "a tensor has 15 axes");
  assert_failure(run_command("tfcc export net.model --precision bf16"), 2, "f32|f64");
  cr_assert_str_eq(must_run("ls"), "net.model\n");
}
