// `tfcc import` of ONNX files, as a user meets it.
#include "runtime/formats/safetensors.h"
#include "tests/compiler/interop/onnx/interpreted.h"
#include "tests/compiler/interop/onnx/sketch.h"
#include "tests/support/sandbox.h"

TestSuite(onnx_command, IN_SANDBOX);

static Outcome import_sketch(const char *lines, const char *flags) {
  need_onnx();
  write_sketch("net.onnx", lines);
  return run_command("tfcc import net.onnx -o net.model %s", flags);
}

static const char *model_of(const char *lines, const char *flags) {
  Outcome outcome = import_sketch(lines, flags);
  cr_assert_eq(outcome.status, 0, "%s", outcome.err);
  return read_whole("net.model", NULL);
}

static int occurrences(const char *text, const char *part) {
  int count = 0;
  for (; (text = strstr(text, part)); text++) count++;
  return count;
}

static double saved_element(const char *name, int element) {
  Safetensors file;
  Error error;
  cr_assert(safetensors_open(&file, "net.safetensors", &error), "%s", error.message);
  const Array *array = safetensors_find(&file, name);
  cr_assert_not_null(array, "no tensor is called %s", name);
  double value = 0;
  array_read(array, element, 1, &value);
  safetensors_close(&file);
  return value;
}

// ---- What is refused ----

Test(onnx_command, lists_all_that_is_unsupported_at_once) {
  Outcome outcome = import_sketch("input x f32 batch,3,width\n"
                                  "node TfIdfVectorizer x a\n"
                                  "node Relu a b\n"
                                  "node Pad b,b c mode=mirror\n"
                                  "node Relu c d fused=1\n"
                                  "node gelu d e\n"
                                  "output e",
                                  "");
  assert_failure(outcome, 1, "input x: the length of axis 2 is open; fix it with -D width=LENGTH");
  assert_contains(outcome.err, "node 1 (TfIdfVectorizer): this operator is not supported");
  assert_contains(outcome.err, "node 3 (Pad): it is not supported with mode = mirror");
  assert_contains(outcome.err, "node 4 (Relu): it is not supported with fused = 1");
  assert_contains(outcome.err, "node 5 (local.gelu)");
  cr_assert_null(strstr(outcome.err, "node 2"));
  cr_assert(!path_exists("net.model") && !path_exists("net.safetensors"));
}

Test(onnx_command, names_the_node_whose_shapes_do_not_fit) {
  assert_failure(
      import_sketch("input x f32 batch,3\nweight w 4,2\nnode MatMul x,w y\noutput y", ""), 1,
      "node 1 (MatMul): f32[1, 3] and f32[4, 2] cannot be multiplied");
}

Test(onnx_command, refuses_an_opset_in_which_an_operator_meant_something_else) {
  assert_failure(
      import_sketch("opset 4\ninput x f32 1,3\nnode Reshape x y shape=3,1\noutput y", ""), 1,
      "opset 4 is too old for it; export the model with opset 11 or later");
}

Test(onnx_command, says_that_a_file_is_truncated) {
  model_of("input x f32 1,8\nweight w 8,8\nnode MatMul x,w y\noutput y", "");
  assert_failure(run_command("head -c 200 net.onnx >cut.onnx && tfcc import cut.onnx"), 1,
                 "cut.onnx is truncated");
}

// ---- Lengths and the batch ----

#define OPEN_SUM "input x f32 n,time,3\nintegers axes 1\nnode ReduceSum x,axes y\noutput y"

Test(onnx_command, takes_open_lengths_by_name_or_as_a_shape) {
  assert_contains(model_of(OPEN_SUM, "-D time=7"), "x: f32[7, 3]");
  assert_contains(model_of(OPEN_SUM, "--shape 9,3"), "x: f32[9, 3]");
  assert_failure(import_sketch(OPEN_SUM, "-D length=7"), 1,
                 "no open axis and no input of that name");
  assert_failure(import_sketch(OPEN_SUM, "-D time=0"), 1, "-D time takes a length");
  assert_failure(import_sketch(OPEN_SUM, "--shape 9,4"), 1, "does not fit the input x");
}

Test(onnx_command, finds_the_batch_on_any_axis) {
  assert_contains(
      model_of("input x f32 time,batch,3\nnode Softmax x y axis=0\noutput y", "-D time=7"),
      "x: f32[7, 3]");
  const char *fixed = "input x f32 7,4,3\nnode Softmax x y axis=0\noutput y";
  assert_contains(import_sketch(fixed, "").err, "the first axis is no batch");
  assert_contains(read_whole("net.model", NULL), "x: f32[7, 4, 3]");
  assert_contains(model_of(fixed, "--batch-axis 1"), "x: f32[7, 3]");
  assert_failure(import_sketch(fixed, "--batch-axis 0"), 1, "each example");
  assert_contains(model_of("input x f32 1,3\nnode Relu x y\noutput y", "--batch-axis none"),
                  "x: f32[1, 3]");
}

Test(onnx_command, refuses_a_graph_that_mixes_the_examples_of_an_open_batch) {
  const char *centred = "input x f32 n,3\nnode ReduceMean x m axes=0\nnode Sub x,m y\noutput y";
  Outcome outcome = import_sketch(centred, "");
  assert_failure(outcome, 1, "node 1 (ReduceMean): it does not treat each example");
  assert_contains(outcome.err, "-D n=1");
  assert_contains(model_of(centred, "-D n=1"), "x: f32[3]");
}

Test(onnx_command, refuses_a_graph_whose_numbers_depend_on_the_size_of_the_batch) {
  assert_failure(import_sketch("input x f32 n,3\nnode Size x cells\nnode Cast cells f to=1\n"
                               "node Div x,f y\noutput y",
                               ""),
                 1, "depends on the size of the batch");
}

Test(onnx_command, takes_an_open_batch_that_tracing_bound_to_one_size) {
  for (int traced = 1; traced <= 4; traced++) {
    const char *lines =
        formatted("input x f32 n,2,3\nintegers flat %d,6\nnode Reshape x,flat y\noutput y", traced);
    if (traced == 1)
      assert_contains(model_of(lines, ""), "flatten(x)");
    else
      assert_contains(model_of(lines, formatted("-D n=%d", traced)), "flatten(x)");
  }
}

// As in a Swin transformer, whose windows share an axis with the batch and each have their mask.
Test(onnx_command, finds_one_example_s_share_of_a_constant_repeated_over_the_batch) {
  const char *model =
      model_of("input x f32 n,2,3\nweight mask 2,3\nweight bias 3\nintegers rows -1,3\n"
               "node Shape x whole\nnode Expand mask,whole masks\nnode Reshape masks,rows m\n"
               "node Add m,bias offsets\nnode Reshape x,rows windows\n"
               "node Add windows,offsets y\noutput y",
               "");
  assert_contains(model, "param mask = zeros([2, 3])");
  assert_contains(model, "x + (mask + bias)");
}

Test(onnx_command, fixes_the_numbers_of_an_input) {
  const char *lines = "input x f32 n,6\ninput pads i64 4\nnode Pad x,pads y\noutput y";
  assert_failure(import_sketch(lines, ""), 1, "fix it with -D pads=A,B,...");
  assert_contains(model_of(lines, "-D pads=0,1,0,2"), "pad(x, [[1, 2]])");
  assert_failure(import_sketch(lines, "-D pads=1,2"), 1, "that input has the shape [4]");
}

Test(onnx_command, asks_for_all_missing_sizes_in_one_line) {
  const char *lines = "input x f32 batch,height,width\ninput z f32 batch,,3\n"
                      "input starts i64 1\ninput ends i64 1\ninput k i64 1\nintegers last -1\n"
                      "node Slice x,starts,ends,last a\nnode Abs k size\nnode TopK a,size y\n"
                      "output y\noutput z";
  assert_failure(import_sketch(lines, ""), 1,
                 "help: give the missing sizes with -D height=LENGTH -D width=LENGTH "
                 "--shape z=LENGTH,3 -D starts=A,B,... -D ends=A,B,... -D k=A,B,...\n");
  assert_contains(
      model_of(lines, "-D height=2 -D width=5 --shape z=4,3 -D starts=1 -D ends=4 -D k=2"),
      "x: f32[2, 5], z: f32[4, 3]");
}

Test(onnx_command, names_the_flags_for_a_first_axis_that_is_no_batch) {
  const char *lines = "input x f32 ,3\nnode Softmax x y axis=0\noutput y";
  assert_failure(import_sketch(lines, ""), 1, "with --batch-axis none --shape x=LENGTH,3, a whole");
  assert_contains(model_of(lines, "--batch-axis none --shape x=7,3"), "x: f32[7, 3]");
}

Test(onnx_command, refuses_indices_that_reach_into_another_example) {
  static const char lines[] =
      "input x f32 n,3\ninput i i64 n\ninteger zero 0\ninteger one 1\ninteger width %d\n"
      "integers flat -1\nnode Size i n\nnode Range zero,n,one rows\nnode Mul rows,width starts\n"
      "node Add starts,i places\nnode Reshape x,flat all\nnode Gather all,places y\noutput %s";
  assert_contains(model_of(formatted(lines, 3, "y"), ""), "take(x, ");
  assert_failure(import_sketch(formatted(lines, 2, "y"), ""), 1,
                 "(Gather): it does not treat each");
  assert_failure(import_sketch(formatted(lines, 3, "places"), ""), 1,
                 "output places: it does not treat");
}

Test(onnx_command, takes_a_mean_over_the_batch_only_from_its_own_export) {
  const char *lines = "input x f32 n,3\nnode ReduceMean x m axes=0\nnode Sub x,m y\noutput y";
  assert_contains(model_of(formatted("producer tfcc\n%s", lines), ""), "x - batch_mean(x)");
  assert_failure(import_sketch(formatted("producer pytorch\n%s", lines), ""), 1, "each example");
}

// ---- The order of the nodes ----

Test(onnx_command, sorts_the_nodes_and_refuses_a_cycle) {
  assert_contains(
      model_of("input x f32 n,3\nnode Tanh b y\nnode Exp a b\nnode Relu x a\noutput y", ""),
      "|> relu()\n    |> exp()\n    |> tanh()");
  assert_failure(import_sketch("input x f32 n,3\nnode Add x,a y\nnode Relu y a\noutput y", ""), 1,
                 "node 2 (Relu): it reads y, which nothing before it makes");
}

// ---- What is written ----

Test(onnx_command, moves_the_channels_only_at_the_edges) {
  const char *model =
      model_of("input x f32 n,2,6,6\nweight w 2,2,3,3\nweight scale 2,1,1\nweight fc 3,36\n"
               "node Conv x,w a pads=1,1,1,1\nnode Mul a,scale b\nnode Add x,b c\n"
               "node Concat c,a d axis=1\n"
               "node MaxPool d e kernel_shape=2,2 strides=2,2\n"
               "node Flatten e f\nnode Gemm f,fc y transB=1\noutput y",
               "");
  cr_assert_eq(occurrences(model, "transpose("), 1, "%s", model);
  // The second of the flattened elements is now channel 1, which was element 9.
  cr_assert_eq(saved_element("Gemm/kernel", 3), sketch_weight(9));
}

Test(onnx_command, flattens_a_broadcast_tensor_whole) {
  assert_contains(
      model_of("input x f32 n,1,3\nintegers wide 1,2,3\nweight w 6,2\nnode Expand x,wide e\n"
               "node Flatten e f\nnode MatMul f,w y\noutput y",
               ""),
      "broadcast_to([2, 3])");
}

Test(onnx_command, keeps_shared_weights_shared_and_copies_apart) {
  const char *model =
      model_of("input x f32 n,3\nweight a.weight 3,3\nnode Identity a.weight b.weight\n"
               "node MatMul x,a.weight p\nnode MatMul p,a.weight q\n"
               "node MatMul q,b.weight y\noutput y",
               "");
  cr_assert_eq(occurrences(model, "name = \"a\""), 2, "%s", model);
  cr_assert_eq(occurrences(model, "name = \"b\""), 1, "%s", model);
}

Test(onnx_command, keeps_names_as_text) {
  const char *model = model_of("input relu f32 n,3\ninput relu%0A} f32 n,3\n"
                               "weight \")%0Aimport\"$0%s\\.weight 3,3\nweight train 2,3\n"
                               "node MatMul relu,\")%0Aimport\"$0%s\\.weight a\nnode Relu a y%0A}\n"
                               "node Einsum relu%0A},train z equation=bi,ji->bj\n"
                               "output y%0A}\noutput z",
                               "");
  cr_assert_null(strstr(model, "\nimport"), "%s", model);
  assert_contains(model, "name = \"\\\")?import\\\"$0%s\\\\\"");
  cr_assert_eq(saved_element("\")?import\"$0%s\\/kernel", 1), sketch_weight(1));
  assert_failure(
      import_sketch("input x f32 n,3\nnode Einsum x y equation=bi->b\")+(\"\noutput y", ""), 1,
      "its equation does not fit");
}

Test(onnx_command, writes_out_the_functions_of_a_file) {
  const char *model =
      model_of("function inner a b\nnode Relu a t\nnode Softmax t b axis=@along\nend\n"
               "function outer a b\nnode inner a t along=1\nnode inner t b\nend\n"
               "input t f32 n,3,4\nnode outer t y\noutput y",
               "");
  assert_contains(
      model,
      "t\n    |> relu()\n    |> softmax(axis = 0)\n    |> relu()\n    |> softmax(axis = -1)");
  assert_failure(import_sketch("function f a b\nnode f a t\nnode f t b\nend\n"
                               "input x f32 n,3\nnode f x y\noutput y",
                               ""),
                 1, "functions");
}

// ---- External data ----

static Outcome import_external(const char *location, int offset) {
  need_onnx();
  write_sketch("in/net.onnx", formatted("input x f32 n,2\nexternal fc.weight 2,1 %s %d\n"
                                        "node MatMul x,fc.weight y\noutput y",
                                        location, offset));
  return run_command("tfcc import in/net.onnx -o net.model");
}

Test(onnx_command, reads_external_data_beside_the_model) {
  write_bytes("in/data/w.bin", (float[]){1, 2, 3}, 3 * sizeof(float));
  cr_assert_eq(import_external("data/w.bin", 4).status, 0);
  cr_assert_eq(saved_element("fc/kernel", 1), 3);
  assert_failure(import_external("data/w.bin", 8), 1, "in/data/w.bin is shorter");
  assert_failure(import_external("data/w.bin", -4), 1, "in/data/w.bin is shorter");
  assert_failure(import_external("lost.bin", 0), 1, "keeps its weights in in/lost.bin");
  assert_failure(import_external("data", 0), 1, "not a plain file");
}

Test(onnx_command, reads_no_external_data_from_elsewhere) {
  write_bytes("other.bin", (float[]){1, 2}, 2 * sizeof(float));
  const char *here = must_run("mkdir in && ln -s ../other.bin in/link.bin && printf %%s \"$PWD\"");
  const char *locations[] = {"../other.bin", "link.bin", formatted("%s/other.bin", here)};
  for (int i = 0; i < COUNT_OF(locations); i++)
    assert_failure(import_external(locations[i], 0), 1, "outside the model's folder");
}

Test(onnx_command, follows_the_links_of_a_download_cache) {
  write_bytes("in/w.bin", (float[]){1, 2}, 2 * sizeof(float));
  cr_assert_eq(import_external("w.bin", 0).status, 0);
  must_run("mkdir snapshot && ln -s ../in/net.onnx ../in/w.bin snapshot && "
           "tfcc import snapshot/net.onnx -o net.model");
}
